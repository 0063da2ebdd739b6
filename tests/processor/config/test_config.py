import pytest

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.base.times import SECOND, format_time, parse_time
from flight_recorder_processor.config.base import Address
from flight_recorder_processor.config.loading import load_config
from tests.support.cli import cli


@pytest.fixture
def file(tmp_path):
    return tmp_path / "recorder.toml"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("erasible = false", "unknown key `erasible`. Did you mean `erasable`?"),
        ("[retention]\nerasable_ = 1", "unknown key `erasable_` in `retention`"),
        ("[retention]\nhttp = 'a:1'", "belongs in another table"),
        ("erasable = 'no'", "Expected `bool`, got `str` in `erasable`"),
        ("http = '4318'", "'4318' is not HOST:PORT"),
        ("origin = 'my log'", "cannot name a key"),
        ("store = { env = 'A', file = 'b' }", "a secret is either"),
        ("http = \n", "line 1"),
    ],
)
def test_a_bad_file_is_one_message_and_creates_nothing(file, data, text, message):
    file.write_text(text)

    result = cli("serve", "--config", file, "--data", data)

    assert result.code == 2
    assert str(file) in result.stderr and message in result.stderr
    assert result.stderr.count("\n") == 1
    assert not data.exists()


def test_a_bad_flag_is_not_blamed_on_the_file(file, data):
    file.write_text("erasable = true")

    result = cli("serve", "--config", file, "--data", data, "--http", "4318")

    assert result.stderr.startswith("error: --http: '4318' is not HOST:PORT")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_a_file_from_windows_is_read(file, encoding):
    file.write_bytes('origin = "é.example"\r\nerasable = false\r\n'.encode(encoding))

    assert load_config(file).origin == "é.example"


def test_the_flag_wins_over_the_variable_and_that_over_the_file(file, tmp_path, monkeypatch):
    file.write_text('data = "from-file"')
    assert load_config(file).data == tmp_path / "from-file"

    monkeypatch.setenv("FLIGHT_RECORDER_DATA", str(tmp_path / "from-variable"))
    assert load_config(file).data == tmp_path / "from-variable"
    assert load_config(file, tmp_path / "from-flag").data == tmp_path / "from-flag"


def test_the_data_folder_may_hold_the_configuration(data):
    data.mkdir()
    (data / "config.toml").write_text("erasable = false")

    assert load_config(data=data).erasable is False


@pytest.mark.parametrize(
    ("text", "loopback"),
    [("127.0.0.2:1", True), ("[::1]:1", True), ("localhost:1", True), ("0.0.0.0:1", False)],
)
def test_addresses(text, loopback):
    assert (str(Address.parse(text)), Address.parse(text).is_loopback) == (text, loopback)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2026-12-01", "2026-12-01T00:00:00.000000000Z"),
        ("2026-12-01 17:02:45+01:00", "2026-12-01T16:02:45.000000000Z"),
        ("2026-12-01T16:02:45.123456789Z", "2026-12-01T16:02:45.123456789Z"),
        ("90m", "1970-01-01T00:30:00.000000000Z"),
    ],
)
def test_times(text, expected):
    assert format_time(parse_time(text, 7200 * SECOND)) == expected


def test_an_ambiguous_date_is_not_guessed():
    with pytest.raises(BadInput, match="is not a time"):
        parse_time("01/02/2026", 0)
