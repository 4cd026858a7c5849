"""The choice between the two engines."""

from agypool.settings import Settings
from agypool_worker.engine.base import Engine
from agypool_worker.engine.cli.engine import CliEngine
from agypool_worker.engine.sdk.engine import SdkEngine


def make_engine(settings: Settings, tag: dict[str, str]) -> Engine:
    """Make the engine that the settings name, and never the other. Raises PoolUnavailable if it is not installed."""
    return SdkEngine(settings, tag) if settings.engine == "sdk" else CliEngine(settings, tag)
