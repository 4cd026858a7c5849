"""Holds the Python client, which the CLI, HTTP and MCP also go through."""
