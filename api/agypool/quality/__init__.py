"""Pure checks that tell whether an answer needs review."""
