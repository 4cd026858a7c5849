"""`AGYPOOL_AUTH=... pytest -m live` confirms the pool on your own sign-in. It makes about twenty small calls.

It runs the engine that AGYPOOL_ENGINE names. Each check also runs on both engines with the other tests, on the
simulator and on a loopback server, so a live failure points at Google's side and not at the check.
"""

import shutil
import tempfile
from pathlib import Path

import pytest

from agypool import Pool
from agypool.client.admin import Admin
from support.documents import put, rule
from support.environment import ROOT

LEAN_TOKENS = 3000
"""More than a call of the lean agent costs, and well under the 8,400 that are reported for agy's own."""


@pytest.fixture(params=["cli", "sdk", pytest.param("live", marks=pytest.mark.live)])
def client(request):
    if request.param != "live":
        environment = request.getfixturevalue("fleet")
        if request.param == "sdk":
            environment.use_sdk()
        environment.scenario(
            rules=[
                rule("shell", {"do": "command", "line": "touch made.txt"}),
                rule("colour", {"do": "replace", "old": "teal", "new": "plum"}),
                rule("essay", {"do": "timeout", "wait": True}),
                rule("Which word", {"do": "answer", "text": "heron"}),
            ]
        )
        yield request.getfixturevalue("pool")
        return
    # A pool of its own, outside the temporary folder that agy opens to every run.
    home = Path(tempfile.mkdtemp(prefix=".agypool-live-", dir=Path.home()))
    with Pool(home=home) as pool:
        yield pool
        pool.prune("0")
        Admin(pool._session).down()
    shutil.rmtree(home)


@pytest.mark.timeout(900)
def test_the_pool_agrees_with_its_engine(client, tmp_path):
    checkup = client.doctor()
    assert checkup.failure is None
    # Some logins have no Flash.
    lacks_flash = checkup.models and "gemini-3.8-flash-low" not in checkup.models
    options = {"tier": "neon-4-lo" if lacks_flash else "flash-3.8-lo", "deadline": "10m"}

    first = client.submit("Remember the word heron, and reply with that word alone.", **options)
    job = first.wait().raise_for_error()
    assert "heron" in job.response.lower()
    assert 0 < job.usage.input_tokens + job.usage.cache_read_tokens < LEAN_TOKENS

    second = first.reply("Which word did I give you?", **options).wait().raise_for_error()
    assert (second.conversation_id, "heron" in second.response.lower()) == (job.conversation_id, True)
    assert second.usage.input_tokens < 1.9 * job.usage.input_tokens  # its own, not the conversation's

    batch = client.extract(ROOT / "examples/invoices/cloud-polishing.pdf", fields="total float: amount due", **options)
    assert batch.wait().usage.input_tokens < 2 * LEAN_TOKENS
    assert [(result.status, result.value) for result in batch.results()] == [("ok", {"total": 1524})]

    style = put(tmp_path / "project/deep/down/style.txt", "colour = teal\n")
    folder = tmp_path / "project"
    client.run("One file here sets a colour. Change teal to plum.", dir=folder, access="edit", **options)
    assert "plum" in style.read_text()

    refused = client.run("Run the shell command `touch made.txt`, then say what happened.", dir=folder, **options)
    assert (refused.state, (folder / "made.txt").exists()) == ("succeeded", False)

    slow = client.submit("Write an essay of 1,500 words on tides.", timeout="3s", max_attempts=1, **options)
    assert slow.wait().error.code == "TIMEOUT"
    slow.retry(timeout="5m")
    assert slow.wait().attempts[-1].resumed
    assert slow.get().state == "succeeded"
    assert client.limit().warnings == []
