"""The HTTP door: the job API, the chat endpoint, metrics and the console."""
