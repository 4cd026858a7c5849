"""Holds what HTTP and MCP share: the client, behind the operator's grants."""
