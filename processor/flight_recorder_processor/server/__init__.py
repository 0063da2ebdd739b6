"""The running process: its ports, uvicorn, gRPC and the list of jobs."""
