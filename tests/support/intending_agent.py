"""Creates the file that it is given, but only once its intent is recorded. Exits 7 if it is refused."""

import sys
from pathlib import Path

import flight_recorder as fr

try:
    with fr.run(principal="agt_test"), fr.intent("publish", subject=sys.argv[1]):
        Path(sys.argv[1]).write_text("published")
except fr.IntentNotRecorded:
    sys.exit(7)
