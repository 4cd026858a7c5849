"""The only code that knows agy: its command line, its output and its probes."""
