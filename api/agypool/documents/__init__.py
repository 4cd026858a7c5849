"""Finds documents, unpacks and converts them, and reads their pages."""
