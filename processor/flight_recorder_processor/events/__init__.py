"""Status events: short notes of state from agents and scripts."""
