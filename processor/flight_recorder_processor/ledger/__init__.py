"""The chain, the Merkle tree, signed notes and their verification. Nothing here does I/O."""
