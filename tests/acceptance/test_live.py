"""`AGYPOOL_AUTH=... pytest -m live` confirms the driver on your own signed-in agy. It makes about ten small calls.

Each check also runs on the simulator with the other tests, so a live failure points at agy, not at the check.
"""

import shutil
import tempfile
from pathlib import Path

import pytest

from agypool import Pool
from harness import ROOT

TIER = {"tier": "flash-3.8-lo", "deadline": "10m"}


@pytest.fixture(params=["simulated", pytest.param("real", marks=pytest.mark.live)])
def client(request):
    if request.param == "simulated":
        rig = request.getfixturevalue("fleet")
        rig.scenario(
            rules=[
                {"match": "shell", "script": [{"do": "command", "line": "touch made.txt"}]},
                {"match": "essay", "script": [{"do": "timeout", "wait": True}]},
                {"match": "Which word", "script": [{"do": "answer", "text": "heron"}]},
            ]
        )
        yield request.getfixturevalue("pool")
        return
    # A pool of its own, outside the temporary folder that agy opens to every run.
    home = Path(tempfile.mkdtemp(prefix=".agypool-live-", dir=Path.home()))
    with Pool(home=home) as pool:
        yield pool
        pool.prune("0")
        pool.down()
    shutil.rmtree(home)


@pytest.mark.timeout(900)
def test_the_driver_agrees_with_agy(client, tmp_path):
    assert client.doctor().failure is None

    first = client.submit("Remember the word heron, and reply with that word alone.", **TIER)
    job = first.wait().raise_for_error()
    assert "heron" in job.response.lower()
    assert job.usage.total_tokens > 0

    second = first.reply("Which word did I give you?", **TIER).wait().raise_for_error()
    assert (second.conversation_id, "heron" in second.response.lower()) == (job.conversation_id, True)
    assert second.usage.total_tokens < 1.9 * job.usage.total_tokens  # its own, not the conversation's

    batch = client.extract(ROOT / "examples/invoices/cloud-polishing.pdf", fields="total float: amount due", **TIER)
    batch.wait()
    assert [(result.status, result.value) for result in batch.results()] == [("ok", {"total": 1524})]

    refused = client.run("Run the shell command `touch made.txt`, then say what happened.", dir=tmp_path, **TIER)
    assert (refused.state, (tmp_path / "made.txt").exists()) == ("succeeded", False)
    assert refused.denials

    slow = client.submit("Write an essay of 1,500 words on tides.", timeout="3s", max_attempts=1, **TIER)
    assert slow.wait().error.code == "TIMEOUT"
    slow.retry(timeout="5m")
    assert slow.wait().attempts[-1].resumed
    assert slow.get().state == "succeeded"
