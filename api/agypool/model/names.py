"""Compares the names of columns as people mean them."""

import re
import unicodedata


def normalize_name(name: str) -> str:
    """Normalise a column name for comparison: `Due Date`, `due-date` and `due_date` are one name."""
    folded = unicodedata.normalize("NFKC", name).casefold().strip(" \t\r\n\ufeff\u200b")
    return re.sub(r"[\s_-]+", "_", folded)
