"""A framework whose insides have moved, played by small packages of the same names."""

import json
import subprocess
import sys

import pytest

from flight_recorder._patches import Patches
from flight_recorder.frameworks._facts import effect_of
from flight_recorder.frameworks._hooks import hook_class
from flight_recorder.frameworks._wrappers import as_run, as_tool, noting
from tests.support.environment import clean_environment

PROGRAM = """
import sys, flight_recorder.frameworks._installation as frameworks
frameworks.install()
assert not {"smolagents", "langchain_core", "langgraph"} & set(sys.modules)
import agents.run, smolagents.tools
print(hasattr(vars(smolagents.tools.PipelineTool)["__call__"], "__wrapped__"))
"""


@pytest.fixture
def python(tmp_path):
    files = {
        "smolagents/__init__.py": "import sys; print('loading', file=sys.stdout)",
        "smolagents/tools.py": "class PipelineTool:\n    def __call__(self): ...",
        "smolagents-99.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: smolagents\nVersion: 99.0",
        "agents/__init__.py": "",
        "agents/run.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    def run(*arguments, **variables):
        environment = clean_environment(PYTHONPATH=tmp_path, **variables)
        command = [sys.executable, *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    return run


def test_a_missing_hook_point_is_loud_and_the_rest_are_still_hooked(python):
    finished = python("-c", PROGRAM)

    assert finished.stdout == "loading\nTrue\n"
    for point in ("smolagents.tools.Tool.__call__", "smolagents.agents.MultiStepAgent.run"):
        assert f"smolagents 99.0 has no {point}. What passes through there is NOT RECORDED" in finished.stderr
    assert "openai-agents" not in finished.stderr, "the application's own `agents` is no framework"


def test_the_report_names_missing_hook_points_and_bad_settings(python):
    report = json.loads(python("-m", "flight_recorder.frameworks", FLIGHT_RECORDER_INTENT="maybe").stdout)

    found = {framework["name"]: framework for framework in report["frameworks"]}
    assert found["langgraph"]["missing"] == found["langchain-core"]["missing"] == []
    assert found["smolagents"]["version"] == "99.0"
    assert "smolagents.tools.Tool.__call__" in found["smolagents"]["missing"]
    assert "smolagents.tools.PipelineTool.__call__" not in found["smolagents"]["missing"]
    [problem] = report["problems"]
    assert "FLIGHT_RECORDER_INTENT" in problem


def test_a_hooked_method_is_still_recognised_as_inherited(monkeypatch):
    class Base:
        def run(self, given):
            return given

    class Derived(Base):
        pass

    monkeypatch.setattr("flight_recorder.frameworks._hooks.patches", patches := Patches())
    original = Base.run
    for kind in (Derived, Base):
        hook_class(kind, "run", lambda wrapped, instance, args, kwargs: [wrapped(*args, **kwargs)])
    assert Derived.run is Base.run and Derived().run(1) == [1]
    patches.undo()
    assert Derived.run is original


def broken(call):
    raise KeyError("the framework's arguments have changed")


@pytest.mark.parametrize("wrapper", [as_run(broken, "call"), noting(before=broken, after=broken)])
def test_a_fault_in_an_adapter_does_no_harm(wrapper):
    assert wrapper(max, None, (1, 2), {}) == 2
    with pytest.raises(ZeroDivisionError):
        wrapper(divmod, None, (1, 0), {})


def test_a_tool_call_that_cannot_be_described_is_consequential(monkeypatch):
    from flight_recorder.frameworks._adapter_api import ToolCall

    monkeypatch.setattr(ToolCall, "call", lambda self, function: self.profile.effect)
    assert as_tool(broken, "call")(print, None, (), {}) == "consequential"


@pytest.mark.parametrize(
    ("answer", "effect"),
    [
        (True, "allow"),
        (" Yes ", "allow"),
        ({"type": "edit"}, "allow"),
        ({"approved": False}, "deny"),
        ("no", "deny"),
        ("yes, but not today", "answered"),
        (1, "answered"),
        (None, "answered"),
    ],
)
def test_only_a_plain_yes_or_no_is_a_decision(answer, effect):
    assert effect_of(answer) == effect
