"""Git hooks as a version installed them, with @PYTHON@ for the interpreter's path."""

import sys


def install_saved_hooks(saved, work, python=sys.executable):
    (work / ".git/hooks").mkdir(exist_ok=True)
    for stub in saved.iterdir():
        installed = work / ".git/hooks" / stub.name
        installed.write_text(stub.read_text().replace("@PYTHON@", str(python)))
        installed.chmod(0o755)
