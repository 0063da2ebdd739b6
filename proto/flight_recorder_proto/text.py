"""Text files as editors and shells save them."""

import codecs

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def detect_encoding(start: bytes) -> str:
    """The codec for a text that begins with `start`. It also drops the byte-order mark."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    if len(start) >= 2 and (start[0] == 0) != (start[1] == 0):
        return "utf-16-be" if start[0] == 0 else "utf-16-le"
    return "utf-8-sig"


def decode_text(data: bytes) -> str:
    """UTF-8 or UTF-16, with any line ending. Raises UnicodeDecodeError."""
    return data.decode(detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")


REPLACEMENT = "\ufffd"
