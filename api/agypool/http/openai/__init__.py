"""Serves the OpenAI-compatible chat endpoint."""
