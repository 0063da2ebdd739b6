"""What the agent side and the recorder must agree on. Only record.proto is public."""
