"""A Gemini API on loopback, for Google's real engine to call. `python tests/gemini` runs one by itself."""
