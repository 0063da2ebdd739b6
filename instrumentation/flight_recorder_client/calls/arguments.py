"""A call's arguments as the application passed them, and the plan that they give."""

from collections.abc import Iterable, Mapping

from flight_recorder_client.base.harmless import harmless
from flight_recorder_client.calls.plain_data import plain_or_none
from flight_recorder_client.calls.profile import ToolProfile
from flight_recorder_proto.record_pb2 import Range
from flight_recorder_proto.tools.arguments import Arguments, read_arguments
from flight_recorder_proto.tools.planning import plan_call
from flight_recorder_proto.tools.plans import Plan
from flight_recorder_proto.tools.ranges import ranges_in


class GivenArguments:
    """Takes a mapping, JSON text, one bare value, or a function that gives one of those when needed."""

    __slots__ = ("_given", "_plan", "_read")

    def __init__(self, given: object) -> None:
        self._given = given
        self._read: Arguments | None = None
        self._plan: Plan | None = None

    @property
    def given(self) -> object:
        if callable(self._given):
            self._given = harmless(self._given)()
        return self._given

    @property
    def named(self) -> dict[str, object]:
        return self._arguments().named

    def plan(self, profile: ToolProfile) -> Plan:
        """Worked out once, and only if it is asked for: most reads are observed and need none."""
        if self._plan is None:
            self._plan = plan_call(profile.shared._replace(action=profile.action), self._arguments())
        return self._plan

    def text(self, *keys: str) -> str:
        return next((value for value in map(self.named.get, keys) if isinstance(value, str)), "")

    def may_name_other_than(self, paths: Iterable[str]) -> bool:
        """Quick, for the usual read: false if a text among them is the end of one of those paths."""
        given = self.given
        texts = tuple(each for each in given.values() if type(each) is str) if type(given) is dict else ()
        return bool(texts) and not any(path.endswith(texts) for path in paths)

    def ranges(self) -> list[Range]:
        given = self.given
        return [] if type(given) is dict and len(given) < 2 else ranges_in(self.named)

    def _arguments(self) -> Arguments:
        if self._read is None:
            self._read = _read(self.given) or read_arguments({})
        return self._read


@harmless
def _read(given: object) -> Arguments:
    if not isinstance(given, Mapping):
        return read_arguments({} if given is None else plain_or_none(given))
    # One by one, so that an argument with no plain form does not take the others with it.
    return read_arguments({key: plain_or_none(value) for key, value in given.items() if isinstance(key, str)})
