"""Reads and writes table files: CSV, TSV, JSONL and XLSX."""
