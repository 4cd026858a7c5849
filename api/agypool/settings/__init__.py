"""Defines the settings and loads them."""

from agypool.settings.definition import Settings

__all__ = ["Settings"]
