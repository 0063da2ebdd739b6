"""A wrong clock stops neither day seals nor pruning, deletes nothing early, and raises no alarm."""

import re
import subprocess
from datetime import date, timedelta
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_processor.base.times import DAY, SECOND, utc_day
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.opening import open_recorder
from flight_recorder_processor.doctor import clock as clock_checks
from flight_recorder_processor.export.forwarding import jobs as forwarding
from flight_recorder_processor.findings.raising import raising_summariser
from flight_recorder_processor.ledger.day_names import believed_dates, date_of, next_name
from flight_recorder_processor.records.index_terms import run_term
from flight_recorder_processor.retention import jobs
from flight_recorder_processor.store.own_records import days_of
from flight_recorder_processor.store.snapshot import Snapshot
from tests.support.cli import cli
from tests.support.environment import clean_environment
from tests.support.evidence import DAYS, Clock, assert_intact, read_entry, verify, write_history
from tests.support.release import Release

YEAR, HOUR = 365 * DAY, 3600 * SECOND
RETENTION = "[retention]\nforget_after_days = 4\nprune_after_days = 5\n"


class Life:
    """A recorder on the history's last day, with a retention of a few days."""

    def __init__(self, data):
        write_history(data)
        self.files = data.parent / "days"
        destination = f'[[destination]]\nname = "files"\ntype = "jsonl"\ndirectory = "{self.files}"\n'
        (data / "config.toml").write_text(RETENTION + destination)
        self.data, self.clock = data, Clock(DAYS[2])

    def open(self):
        return open_recorder(load_config(data=self.data), clock=self.clock)

    def go_on(self, recorder, step, run):
        self.clock.now += step
        recorder.writer.append([read_entry(run, counter) for counter in range(2)])
        recorder.writer.indexer.catch_up()
        raising_summariser(recorder).catch_up()
        for job in [*forwarding.jobs(recorder), *jobs.jobs(recorder)]:
            while job.step() is True:
                pass


def kept(recorder, run):
    snapshot = Snapshot(recorder.store)
    found = snapshot.find(run_term(run))
    return bool(found), bool(snapshot.erasable(found))


@pytest.mark.parametrize("jump", [YEAR, -YEAR], ids=["ahead", "back"])
@pytest.mark.parametrize("lasts", [SECOND, 13 * HOUR], ids=["a moment", "over midnight"])
def test_after_a_jump_each_day_is_sealed_and_pruned_in_its_turn(data, caplog, jump, lasts):
    life = Life(data)
    with life.open() as recorder:
        life.go_on(recorder, jump, "run_jump")
        life.go_on(recorder, lasts, "run_late")
        life.go_on(recorder, -jump, "run_back")
        assert all(kept(recorder, run) == (True, True) for run in ("run_a0", "run_jump", "run_back"))
        assert all(f"The clock has jumped {way}" in caplog.text for way in ("ahead", "back"))
        assert bool(list(clock_checks.checks(recorder.config, recorder.store))) == (jump > 0)
        for number in range(9):
            life.go_on(recorder, DAY, f"run_day{number}")
            assert kept(recorder, "run_jump")[0] or number >= 4 + (lasts == SECOND)
            open_day = days_of(Snapshot(recorder.store), recorder.writer.log)[-1]
            assert date_of(open_day.name) == utc_day(life.clock())
        runs = ["run_jump", "run_late", "run_back", *(f"run_day{number}" for number in range(9))]
        assert [kept(recorder, run) for run in runs] == [
            *[(False, False)] * 6,
            (True, False),
            *[(True, True)] * 5,
        ]
        assert not list(clock_checks.checks(recorder.config, recorder.store))
    assert_intact(data)
    assert_intact(data, "--day", utc_day(life.clock()))
    assert [run["run"] for run in cli("runs", "--data", data, "--json").json["runs"]] == runs[:5:-1]
    assert re.search(r'"pruned":"before [0-9-]{10}"', cli("export", "--data", data).stdout)
    for file in life.files.iterdir():
        assert verify(file)["problems"] == []


def test_a_recorder_that_starts_with_a_wrong_clock_deletes_nothing(data, caplog):
    life = Life(data)
    life.clock.now += YEAR
    with life.open() as recorder:
        life.go_on(recorder, 0, "run_jump")
        assert kept(recorder, "run_a0") == (True, True) and "retention waits a day" in caplog.text
        life.go_on(recorder, DAY, "run_later")
        assert kept(recorder, "run_a2") == (False, False)


def test_the_first_release_finds_no_fault_in_such_a_log(data, tmp_path):
    life = Life(data)
    with life.open() as recorder:
        for number, step in enumerate([YEAR, -YEAR, *[DAY] * 7]):
            life.go_on(recorder, step, f"run_{number}")
        assert kept(recorder, "run_0") == (False, False)
    release = Release(tmp_path / "release")
    command = [*release.command, "verify", "--chain-only", "--data", data]
    result = subprocess.run(command, env=clean_environment() | release.environment, capture_output=True)
    assert result.returncode == 0, result


def day(number):
    return (date(2026, 1, 1) + timedelta(number)).isoformat()


def names_for(numbers):
    names = [day(numbers[0])]
    for number in numbers[1:]:
        names += filter(None, [next_name(names[-1], day(number))])
    return names


@given(st.lists(st.sampled_from([0, 1, 1, 1, -1, 2, -2, 30, -30, 365, -365]), min_size=1, max_size=40))
def test_whatever_the_clock_does_names_rise_and_believed_dates_never_fall(steps):
    names = names_for([*accumulate(steps)])

    assert names == sorted(set(names))
    assert believed_dates(names) == sorted(believed_dates(names))


def test_a_clock_that_is_behind_for_days_does_not_age_the_days_before():
    names = names_for([*range(10), *range(-355, -350), 15, 16])

    assert believed_dates(names)[:10] == [*map(day, range(10))]


def test_names_are_plain_dates_again_once_the_calendar_has_caught_up():
    assert names_for([0, 3, 0, 1, 2, 3, 4])[-2:] == [f"{day(3)}+{day(3)}", day(4)]
