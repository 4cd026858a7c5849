"""Finds a server for the local pool: one on PATH, or conda-forge's Valkey, fetched once."""

import re
import shutil
import subprocess
import sys
from pathlib import Path
lazy import asyncio

import platformdirs
lazy from rattler import Gateway, VirtualPackage, install, solve

from agypool.model.errors import PoolUnavailable
from agypool.system.files import locked

_OLDEST = 7


def find_server() -> str:
    for name in ("valkey-server", "redis-server"):
        if (found := shutil.which(name)) and _major_version(found) >= _OLDEST:
            return found
    cache = platformdirs.user_cache_path("agypool", ensure_exists=True)
    with locked(cache / "valkey.lock"):
        if not (cache / "valkey/fetched").exists():
            print("agypool: no Redis on PATH; fetching valkey-server from conda-forge, once.", file=sys.stderr)
            _fetch_apart(cache / "valkey")
    return str(cache / "valkey/bin/valkey-server")


def _major_version(server: str) -> int:
    reply = subprocess.run([server, "--version"], capture_output=True, text=True, check=False)
    version = re.search(r"v=(\d+)", reply.stdout)
    return int(version[1]) if version else 0


def _fetch_apart(prefix: Path) -> None:
    """Fetch in a process of its own, so that the caller gets neither an event loop nor rattler's threads."""
    shutil.rmtree(prefix, ignore_errors=True)
    subprocess.run([sys.executable, "-P", "-m", __name__, str(prefix)], capture_output=True, check=False)
    if not (prefix / "fetched").exists():
        raise PoolUnavailable(
            f"The local pool needs Redis or Valkey {_OLDEST} or later, and none could be fetched from conda-forge. "
            "Install one (`apt install redis-server` or `brew install valkey`), or set AGYPOOL_REDIS_URL.",
            "REDIS_NOT_FOUND",
        )


async def _fetch(prefix: Path) -> None:

    downloads = prefix / "downloads"
    gateway = Gateway(cache_dir=downloads)
    records = await solve(["conda-forge"], ["valkey-server"], gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=downloads, show_progress=False)
    shutil.rmtree(downloads)
    (prefix / "fetched").touch()


if __name__ == "__main__":
    asyncio.run(_fetch(Path(sys.argv[1])))
