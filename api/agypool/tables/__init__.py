"""Reads and writes table files."""
