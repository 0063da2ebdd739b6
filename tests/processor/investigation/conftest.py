from tests.processor.provenance.conftest import clock, history

__all__ = ["clock", "history"]
