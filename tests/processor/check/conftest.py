from tests.processor.findings.conftest import as_a_person

__all__ = ["as_a_person"]
