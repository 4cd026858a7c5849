"""Serves HTTP: the job API, the chat endpoint, metrics and the console."""
