import pytest

from flight_recorder_processor.provenance.runs.gap_scopes import Chance, Sought, could_hide
from flight_recorder_proto.record_pb2 import Gap
from flight_recorder_proto.vocabulary.gap_scopes import ANYTHING, GapScope

APP, OTHER = "example.com/app", "example.com/other"
OUTSIDE = GapScope(Gap.SCOPE_OUTSIDE, APP)
PACKAGES = GapScope(Gap.SCOPE_REPOSITORY, APP, "web/node_modules")
HOST = GapScope(Gap.SCOPE_HOST, "wiki.example.com:443")
PAGE = Sought("https://Wiki.example.com/page")


@pytest.mark.parametrize(
    ("scope", "sought", "chance"),
    [
        (ANYTHING, Sought("a.md", (APP,)), Chance.POSSIBLE),
        (GapScope(99, APP), Sought("a.md", (APP,)), Chance.POSSIBLE),
        (OUTSIDE, Sought("a.md", (OTHER, APP)), Chance.NONE),
        (OUTSIDE, Sought("a.md", (OTHER,)), Chance.REMOTE),
        (OUTSIDE, Sought(".git/hooks/pre-commit", (APP,)), Chance.POSSIBLE),
        (OUTSIDE, Sought("a.md"), Chance.POSSIBLE),
        (OUTSIDE, Sought(), Chance.POSSIBLE),
        (OUTSIDE, PAGE, Chance.POSSIBLE),
        (PACKAGES, Sought("web/node_modules/x/README.md", (APP,)), Chance.DIRECT),
        (PACKAGES, Sought("web", (APP,)), Chance.DIRECT),
        (PACKAGES, Sought(".", (APP,)), Chance.DIRECT),
        (PACKAGES, Sought("web/node_modules.md", (APP,)), Chance.NONE),
        (PACKAGES, Sought("web/node_modules/x", (OTHER,)), Chance.NONE),
        (PACKAGES, Sought("/srv/app/web/node_modules/x"), Chance.POSSIBLE),
        (PACKAGES, PAGE, Chance.NONE),
        (GapScope(Gap.SCOPE_NETWORK), Sought("a.md", (APP,)), Chance.NONE),
        (GapScope(Gap.SCOPE_NETWORK), PAGE, Chance.POSSIBLE),
        (HOST, PAGE, Chance.DIRECT),
        (HOST, Sought("https://example.org/"), Chance.NONE),
        (HOST, Sought("https://*.example.com/"), Chance.POSSIBLE),
        (GapScope(Gap.SCOPE_HOST, "192.0.2.7:443"), PAGE, Chance.POSSIBLE),
    ],
)
def test_a_gap_could_hide_only_what_is_in_its_scope(scope, sought, chance):
    assert could_hide(scope, sought) == chance
