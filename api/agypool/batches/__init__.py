"""Reading rows and documents, and writing results as tables."""
