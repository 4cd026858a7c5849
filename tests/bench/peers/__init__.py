"""The same job on other queues. A module for each, so that none carries another's imports."""
