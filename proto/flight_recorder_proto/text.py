"""Text files as editors and shells save them."""

import io
import json


def decode_text(data: bytes) -> str:
    """UTF-8 or UTF-16, with any line ending. Raises UnicodeDecodeError."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()


REPLACEMENT = "\ufffd"
