"""Time to the first token through the chat endpoint, against running the same agy directly.

    python tests/bench/chat_first_token.py [--rounds 40] [--local]

The two alternate, so that a change in the machine's load hits both. The direct run has the command line and the prompt
that the pool gave agy. The simulator goes on talking after its first token, as a model does.
"""

import argparse
import http.client
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent.parent))
from support.environment import BIN, Environment

WARM_UP = 3


def through_endpoint(connection, token, history):
    body = json.dumps({"model": "flash-3.8-med", "messages": history, "stream": True})
    began, times, pieces = time.perf_counter(), [], []
    connection.request("POST", "/v1/chat/completions", body, {"Authorization": f"Bearer {token}"})
    with connection.getresponse() as response:
        assert response.status == 200, response.read()
        for line in response:
            if line.startswith(b"data: {") and (text := json.loads(line[6:])["choices"][0]["delta"].get("content")):
                times.append(time.perf_counter() - began)
                pieces.append(text)
    history.append({"role": "assistant", "content": "".join(pieces)})
    return times[0]


def directly(launch, folder):
    arguments = list(launch["argv"])
    for flag, value in (("--log-file", folder / "agy.log"), ("--add-dir", folder)):
        arguments[arguments.index(flag) + 1] = value
    message = json.dumps({"event": "user", "message": {"content": launch["prompt"]}}) + "\n"
    began = time.perf_counter()
    with subprocess.Popen([BIN / "agy-sim", *arguments], cwd=folder, stdin=-1, stdout=-1, text=True) as agy:
        agy.stdin.write(message)
        agy.stdin.close()
        times = [time.perf_counter() - began for line in agy.stdout if '"text_delta"' in line]
    return times[0]


def spread(seconds):
    low, median, high = (1000 * it for it in statistics.quantiles(seconds, n=4))
    return f"{median:6.1f} ms ({low:.1f} to {high:.1f})"


def measure(environment, rounds, local):
    environment.script({"do": "slow", "text": "word " * 20, "delay": 0.2}, repeat=True)
    if local:
        environment.pool().run("Start the worker")
    else:
        environment.use_redis()
        environment.worker()
    server = environment.serve()
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))
    print(f"Medians (quartiles) of {rounds} rounds, on {'the local pool' if local else 'Redis over TCP'}")
    for kind in ("first turn", "later turn"):
        pairs = []
        for number in range(WARM_UP + rounds):
            history = [{"role": "user", "content": f"{kind} {number}"}]
            if kind == "later turn":
                through_endpoint(connection, server.token, history)
                history.append({"role": "user", "content": "Go on"})
                time.sleep(0.05)
            served = through_endpoint(connection, server.token, history)
            launch = environment.launches()[-1]
            assert launch["resumed"] == (kind == "later turn")
            time.sleep(0.05)  # the pool's tidying up is not to slow the direct run
            pairs.append((served, directly(launch, environment.folder)))
        served, direct = zip(*pairs[WARM_UP:], strict=True)
        added = [one - other for one, other in pairs[WARM_UP:]]
        print(f"{kind}: endpoint {spread(served)}, agy alone {spread(direct)}, added {spread(added)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--local", action="store_true", help="use the local pool, not a Redis and worker of its own")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as monkeypatch:
        environment = Environment(Path(folder), monkeypatch)
        try:
            measure(environment, options.rounds, options.local)
        finally:
            environment.close()
