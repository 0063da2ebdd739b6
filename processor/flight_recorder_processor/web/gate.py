"""Decides who a request is from."""

from flight_recorder_processor.callers import LOCAL_SENDER, Caller
from flight_recorder_processor.errors import Unauthenticated
from flight_recorder_processor.recorder import Recorder
from flight_recorder_processor.settings import Address


class Gate:
    def __init__(self, recorder: Recorder) -> None:
        addresses = (recorder.config.http, recorder.config.grpc)
        self._loopback = all(Address.parse(address).is_loopback for address in addresses)

    def authenticate_sender(self, authorization: str | None, peer: str) -> Caller:
        if not self._loopback:
            raise Unauthenticated("This recorder needs an ingest token.")
        return LOCAL_SENDER

    def sign_in_help(self, http_url: str) -> list[str]:
        """Lines that `serve` prints once it is up."""
        return []
