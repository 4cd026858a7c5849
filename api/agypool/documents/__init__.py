"""Finds document files, tells their kind, and reads their pages."""
