"""The `cli` engine: the agy executable."""
