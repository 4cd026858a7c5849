"""The settings, and how they are loaded."""

from agypool.settings.definition import Settings

__all__ = ["Settings"]
