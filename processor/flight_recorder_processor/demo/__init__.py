"""The whole story, offline: real agents, the real recorder and the real commands, in a temporary folder."""
