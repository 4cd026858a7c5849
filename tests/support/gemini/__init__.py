"""A Gemini API on loopback, for Google's real engine to call. `python tests/support/gemini` runs one by itself."""
