"""The tutorial's commands run as printed, and print what it shows. Only its ports are changed."""

import os
import re
import socket
import sysconfig
from pathlib import Path

from tests.support.environment import BIN, ROOT, free_port, wait_for
from tests.support.manual import Terminal, blocks_of

# What differs from one reader to the next. Hashes of content do not.
VARYING = {
    r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\dZ": "TIME",
    r"rm_[0-9a-f]{16}": "MANIFEST",
    r"(?<=at |om |it )[0-9a-f]{10}\b": "COMMIT",
    r"flight-recorder/[0-9a-f]{16}": "LOG",
    r"; not yet record.*": "",
    r"seq:\d+|\d+ records|records? (0 to )?\d+": "POSITION",
    r"(?<=\S) {2,}": "  ",
}


class Transcript:
    """Numbers runs as they first appear, so that an answer must name the right one."""

    def __init__(self):
        self._runs = {}

    def plain(self, text):
        for pattern, name in VARYING.items():
            text = re.sub(pattern, name, text)
        return re.sub(r"run_[0-9a-f]+…?", self._number, text)

    def _number(self, match):
        return self._runs.setdefault(match[0], f"RUN{len(self._runs)}")


def newcomer(home):
    """Nothing of the developer's. pip builds the checkout offline, and its dependencies are borrowed."""
    (home / ".gitconfig").write_text("[user]\nname = Reader\nemail = reader@example.com\n")
    return {
        "HOME": str(home),
        "LOGNAME": "you",
        "LANG": "C.UTF-8",
        "PATH": f"{BIN}{os.pathsep}{os.defpath}",
        "PYTHONPATH": sysconfig.get_path("purelib"),
        **dict.fromkeys(["PIP_NO_INDEX", "PIP_NO_DEPS", "PIP_IGNORE_INSTALLED"], "1"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # pip reads this one backwards
    }


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def follow_tutorial(home, environment, checkout=ROOT):
    # The usual ports may be the developer's own collector's.
    ports = {usual: free_port() for usual in ("4317", "4318", "8765")}
    data = home / "fr-tutorial/data"
    data.mkdir(mode=0o700, parents=True)
    (data / "config.toml").write_text(
        f'grpc = "127.0.0.1:{ports["4317"]}"\nhttp = "127.0.0.1:{ports["4318"]}"'
    )
    blocks = [
        block._replace(text=re.sub(rf"\b({'|'.join(ports)})\b", lambda port: str(ports[port[0]]), block.text))
        for block in blocks_of("docs/tutorial.md")
    ]
    expected, actual = Transcript(), Transcript()

    with Terminal(checkout, environment) as terminal:
        for block, following in zip(blocks, [*blocks[1:], None], strict=True):
            if block.language == "python":
                [name] = re.findall(r"Save this as `(.+?)`", block.lead_in)
                Path(terminal.type("pwd")[0].strip(), name).write_text(block.text)
            elif block.language == "sh":
                printed, succeeded = terminal.type(block.text)
                shown = following.text if following and following.language == "text" else ""
                assert actual.plain(printed.replace(str(home), "~")) == expected.plain(shown), block.text
                assert succeeded or shown, block.text
                if "flight-recorder serve" in block.text:
                    wait_for(lambda: "Console" in terminal.type("cat recorder.log")[0], "the recorder")
                if "http.server" in block.text:
                    wait_for(lambda: is_listening(ports["8765"]), "the site")
    assert {block.language for block in blocks} == {"sh", "python", "text"}


def test_the_tutorial_works_as_written(tmp_path):
    follow_tutorial(tmp_path, newcomer(tmp_path))

    assert (tmp_path / "fr-tutorial/venv/bin/flight-recorder").exists()
    assert "vendor" not in (tmp_path / "fr-tutorial/project/runbook.md").read_text()
