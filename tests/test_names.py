"""No two classes in the source share a name, so that a search for one finds only it."""

import re
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parent.parent
# Both are public: `flight_recorder.testing.Entry`, and an entry of the recorder's `Manifest`.
SHARED_FOR_GOOD = {"Entry": ["answers.py", "testing.py"]}


def test_each_class_has_a_name_of_its_own():
    files_by_name = defaultdict(list)
    for folder in ("proto", "instrumentation", "processor"):
        for path in (ROOT / folder).glob("flight_recorder*/**/*.py"):
            for name in re.findall(r"^class (\w+)", path.read_text(encoding="utf-8"), re.MULTILINE):
                files_by_name[name].append(path.name)
    assert {name: sorted(files) for name, files in files_by_name.items() if len(files) > 1} == SHARED_FOR_GOOD
