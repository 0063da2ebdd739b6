from tests.instrumentation.agent.conftest import agents, shared_server, work

__all__ = ["agents", "shared_server", "work"]
