"""A webhook of Slack's kind: `{"text": "..."}`, with a line for each finding."""

import json
from collections.abc import Sequence

from flight_recorder_processor.base.text import counted, printable
from flight_recorder_processor.export.formats.finding_text import finding_text
from flight_recorder_processor.export.formats.outgoing import Outgoing
from flight_recorder_processor.export.forwarding.interface import EncodedItem

# Slack cuts a message at 40,000 characters, and Mattermost at 16,383.
_MOST_CHARACTERS = 12_000
_LONGEST_QUOTE = 200
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def chat_line(outgoing: Outgoing) -> EncodedItem:
    finding = outgoing.stored.record.finding
    link = finding.link.translate(_ENTITIES)
    text = f"[{finding.severity}] {finding_text(outgoing.document(), _quoted)} {link}"
    return EncodedItem(outgoing.stored.seq, text.encode())


def chat_body(items: Sequence[EncodedItem]) -> bytes:
    lines: list[str] = []
    for item in items:
        if lines and sum(map(len, lines)) + len(item.data) > _MOST_CHARACTERS:
            lines.append(f"And {counted(len(items) - len(lines), 'more finding')}: flight-recorder findings")
            break
        lines.append(item.data.decode())
    # A preview would have the chat service fetch the suspect page, and show it to everyone.
    message = {"text": "\n".join(lines), "unfurl_links": False, "unfurl_media": False}
    return json.dumps(message).encode()


def _quoted(text: str) -> str:
    """As code, where no mention, link or formatting takes effect."""
    cut = text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"
    return "`" + printable(cut).replace("`", "'").translate(_ENTITIES) + "`"
