"""Errors that a user can act on. Each message names the cause and, where there is one, the next step."""


class RecorderError(Exception):
    exit_code = 2
    http_status = 400


class BadInput(RecorderError):
    """The usage, the configuration or the data is wrong, so trying again will not help."""


class TooLarge(BadInput):
    http_status = 413


class NotFound(RecorderError):
    exit_code = 3
    http_status = 404


class Refused(RecorderError):
    """The caller may not do this."""

    exit_code = 4
    http_status = 403


class Unauthenticated(Refused):
    http_status = 401


class Unavailable(RecorderError):
    """A passing fault of the store, the network or capacity. Trying again may help."""

    exit_code = 4
    http_status = 503


class LogInUse(Unavailable):
    """Another process is this log's writer."""


class DamagedLog(RecorderError):
    """The store does not hold what the recorder wrote."""

    exit_code = 1
    # Retryable, so that senders keep their data while the store is restored.
    http_status = 503

    def __init__(self, message: str, seq: int | None = None) -> None:
        super().__init__(message)
        self.seq = seq


def error_from_status(http_status: int, message: str) -> RecorderError:
    """The error that a recorder meant by an HTTP status."""
    for error in (BadInput, TooLarge, NotFound, Refused, Unauthenticated):
        if error.http_status == http_status:
            return error(message)
    return Unavailable(message)
