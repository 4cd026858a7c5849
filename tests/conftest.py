import compileall
import os

import pytest

from support.environment import ROOT, Environment, program


def pytest_configure(config):
    # Thousands of short processes would each compile these anew where bytecode is not written on import.
    if not hasattr(config, "workerinput"):
        for package in ("api", "worker"):
            compileall.compile_dir(ROOT / package, quiet=2)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome = "failed"
    return report


@pytest.fixture
def bare(tmp_path, monkeypatch):
    """Settings and folders, for what needs no server."""
    environment = Environment(tmp_path, monkeypatch)
    yield environment
    environment.close()


@pytest.fixture
def local(bare):
    """Commands start a local pool."""
    program("valkey-server", "redis-server")
    return bare


@pytest.fixture
def fleet(bare):
    """A real server, and no worker yet."""
    bare.use_redis()
    return bare


@pytest.fixture(params=["cli", "sdk"])
def engine(request, fleet):
    """The name of the engine that `fleet` runs: the simulator, or Google's real engine against a loopback server."""
    if request.param == "sdk":
        fleet.use_sdk()
    return request.param


@pytest.fixture
def pool(fleet):
    """A client of `fleet`, with one worker whose waits are a tenth as long."""
    fleet.setenv(AGYPOOL_TIME_SCALE=0.1)
    fleet.worker()
    return fleet.pool()


@pytest.fixture(scope="module")
def browser():
    from support.browser import chromium  # Playwright is slow to load, and few tests need it.

    with chromium() as running:
        yield running
