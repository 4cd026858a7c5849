"""Table files: reading and writing CSV, TSV, JSONL and XLSX."""
