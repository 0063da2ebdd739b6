"""Binding the two ports, and saying what to do when one is taken."""

import errno
import socket
from contextlib import ExitStack

from flight_recorder_processor.base.errors import BadInput
from flight_recorder_processor.config.base import Address
from flight_recorder_processor.config.loading import Config, log_options

_BACKLOG = 1024
_SPARE_PORT_OFFSET = 10_000


def listen(address: Address) -> socket.socket:
    """Raises OSError."""
    # asyncio turns Nagle's algorithm off only if the protocol is named; left on, it adds 40 ms to an answer.
    family, kind, protocol, _, target = socket.getaddrinfo(
        address.host, address.port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP
    )[0]
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(socket.socket(family, kind, protocol))
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(target)
        listener.listen(_BACKLOG)
        on_failure.pop_all()
    return listener


def check_addresses(config: Config) -> None:
    """Raises BadInput if either port cannot be bound. gRPC itself does not say why it failed."""
    grpc, http = Address.parse(config.grpc), Address.parse(config.http)
    if grpc.port and grpc == http:
        raise BadInput(f"--grpc and --http are both {grpc}. Give each a port of its own.")
    taken = []
    for flag, address in (("--grpc", grpc), ("--http", http)):
        try:
            listen(address).close()
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise BadInput(f"Cannot listen on {address} ({flag}): {error.strerror}.") from None
            taken.append(address)
    if taken:
        raise BadInput(_running_beside(taken, grpc, http, log_options(config)))


def _running_beside(taken: list[Address], grpc: Address, http: Address, data: str) -> str:
    spare_grpc, spare_http = _spare(grpc, 0), _spare(http, 1)
    collector = f"grpc://{grpc}" if grpc in taken else f"http://{http}"
    return (
        f"{' and '.join(map(str, taken))} {'are' if len(taken) > 1 else 'is'} already in use. "
        "If that is your collector, run the recorder beside it and forward to it:\n\n"
        f"  flight-recorder serve --grpc {spare_grpc} --http {spare_http} --forward {collector}{data}\n\n"
        "and start your agents with:\n\n"
        f"  export FLIGHT_RECORDER_URL=http://{spare_http}\n"
        f"  export OTEL_EXPORTER_OTLP_ENDPOINT=http://{spare_grpc}\n"
        "  export OTEL_EXPORTER_OTLP_PROTOCOL=grpc\n\n"
        "Forwarded spans hold no prompts. To keep those in your backend, set only FLIGHT_RECORDER_URL."
    )


def _spare(address: Address, parity: int) -> Address:
    """A free port to suggest. The parity keeps the two suggestions apart."""
    wanted = address.port + _SPARE_PORT_OFFSET if 0 < address.port < 20_000 else 14_317 + parity
    for port in range(wanted, wanted + 200, 2):
        try:
            listen(address._replace(port=port)).close()
        except OSError:
            continue
        return address._replace(port=port)
    return address._replace(port=wanted)
