"""Document files: finding them, telling their kind, and reading their pages."""
