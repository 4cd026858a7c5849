"""Serves the pool as MCP tools."""
