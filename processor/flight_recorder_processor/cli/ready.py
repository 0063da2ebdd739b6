"""`flight-recorder ready`."""

from flight_recorder_processor.base.errors import Unavailable
from flight_recorder_processor.cli.options import ConfigFile, Data
from flight_recorder_processor.config.loading import load_config
from flight_recorder_processor.control.asking import ask, running_server, write_faults

_TIMEOUT_SECONDS = 8


def ready(data: Data = None, config: ConfigFile = None) -> None:
    """Exit with 0 if the running recorder can store records. For probes; it needs no certificate."""
    folder = load_config(config, data).data
    server = running_server(folder)
    if server is None:
        raise Unavailable(f"No recorder is running on {folder}.")
    ask(server, "check-serving", timeout=_TIMEOUT_SECONDS)
    if faults := write_faults(server, _TIMEOUT_SECONDS):
        raise Unavailable(faults)
    print("Ready.")
