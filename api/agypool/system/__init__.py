"""This machine: its files, processes, git and logs. The worker shares this code."""
