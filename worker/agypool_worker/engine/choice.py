"""Making the engine that the settings name."""

from agypool.settings import Settings
from agypool_worker.engine.base import Engine
from agypool_worker.engine.cli.engine import CliEngine
from agypool_worker.engine.sdk.engine import SdkEngine


def make_engine(settings: Settings, tag: dict[str, str]) -> Engine:
    """Raises PoolUnavailable if the engine is not installed. The other one is never taken in its place."""
    return SdkEngine(settings, tag) if settings.engine == "sdk" else CliEngine(settings, tag)
