"""Reads tables that people have edited: the decisions in an export, and the truth to score a run by."""
