"""Why something was not delivered."""


class DeliveryError(Exception):
    """The recorder did not acknowledge something. The message is the cause, without the address."""

    def __init__(self, cause: str, *, retryable: bool, status: int | None = None) -> None:
        super().__init__(cause)
        self.retryable = retryable
        self.status = status


class DeliveryTimeout(DeliveryError):
    def __init__(self) -> None:
        super().__init__("no answer in time", retryable=True)
