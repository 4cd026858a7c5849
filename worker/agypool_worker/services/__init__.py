"""The background services of a worker. Each has its own thread."""
