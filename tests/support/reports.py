"""Reads Markdown and SARIF as the tools that take them do."""

import json

import jsonschema
from markdown_it import MarkdownIt

from tests.support.environment import require_tool


def markdown_parts(document):
    """What is shown as code, and everything else, which a code host may act on."""
    code, live = [], []
    for block in MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(document):
        for token in block.children or [block]:
            is_code = token.type in ("code_inline", "fence")
            (code if is_code else live).append(token.content + "".join(map(str, token.attrs.values())))
    return code, " ".join(live)


def sarif_marks(log):
    """The rule, file and lines of each result, once the log has been found valid."""
    schema = require_tool("sarif/package/lib/schemas/sarif-2.1.0-rtm.5.json")
    jsonschema.validate(log, json.loads(schema.read_text()), format_checker=jsonschema.FormatChecker())
    [run] = log["runs"]
    marks = []
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        place = result["locations"][0]["physicalLocation"]
        marks.append((result["ruleId"], place["artifactLocation"]["uri"], *place.get("region", {}).values()))
    return marks
