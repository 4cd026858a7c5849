"""The `sdk` engine: Google's Antigravity SDK.

The SDK's engine inherits the environment and the process group of the Python process that starts it, and importing the
SDK takes a second. So the worker starts a fork server, which has only the allowlisted environment and imports the SDK
once. For each attempt it forks a runner, which takes messages on stdin and reports in agy's event format.

    in the worker        engine, session, fork_client
    in the fork server   fork_server
    in a runner          runner, configuration, events, permissions, probes, stop_reason
"""
