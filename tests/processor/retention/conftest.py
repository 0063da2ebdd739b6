from tests.processor.evidence.conftest import history, original

__all__ = ["history", "original"]
