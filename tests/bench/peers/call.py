"""What a careful hand-written job does: it checks agy's status, and doubles the timeout with each retry."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

RETRIES = 12


def backoff(retry):
    return min(2**retry, 8)


def call(prompt, retry=0):
    timeout = float(os.environ.get("BENCH_TIMEOUT", 600)) * 2**retry
    flags = ["--input-format", "stream-json", "--output-format", "stream-json", "--print-timeout", f"{timeout}s"]
    message = json.dumps({"event": "user", "message": {"content": prompt}}) + "\n"
    reply = subprocess.run([os.environ["AGYPOOL_AGY"], *flags], input=message.encode(), capture_output=True, check=True)
    result = json.loads(reply.stdout.splitlines()[-1])["result"]
    if result["status"] != "SUCCESS":
        raise RuntimeError(result.get("error"))
    if answers := os.environ.get("BENCH_ANSWERS"):
        Path(answers, prompt).write_text(result["response"])
    return result["response"]


if __name__ == "__main__":  # for GNU parallel, whose own --retries neither waits nor counts
    for attempt in range(RETRIES + 1):
        try:
            call(sys.argv[1], attempt)
            break
        except subprocess.CalledProcessError, RuntimeError:
            time.sleep(backoff(attempt))
    else:
        sys.exit(1)
