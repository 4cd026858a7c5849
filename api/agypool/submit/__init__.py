"""Turns a request into stored jobs."""
