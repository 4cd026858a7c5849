"""Holds the commands, by subject. COMMANDS, one level up, names them and has their summaries."""
