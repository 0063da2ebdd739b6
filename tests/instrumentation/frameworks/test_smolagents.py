from tests.support import framework_checks as checks
from tests.support.framework_checks import READ, Scenario
from tests.support.scripted_model import script


class TestScenario(Scenario):
    agent = "smol"
    styles = ("sync", "streaming", "code")


def test_a_second_turn_recalls_the_first(rig, tmp_path):
    checks.check_second_turn(rig, tmp_path, "smol")


def test_a_failed_check_is_a_denial(rig, tmp_path):
    checks.check_denial(rig, tmp_path, "smol", "deny", [], "final_answer", "final_answer_checks")


def test_code_that_may_import_more_is_a_gap(rig, tmp_path):
    [run] = rig.record("smol", "run_code_with_imports", tmp_path, prompt=script(READ, style="code")).runs
    manifest = rig.query("manifest", run)
    assert not manifest["complete"] and "LocalPythonExecutor" in str(manifest["gaps"])
