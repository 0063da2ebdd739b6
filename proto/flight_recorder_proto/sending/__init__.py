"""How facts and status events reach a recorder. The agent and the `event` command both send this way."""
