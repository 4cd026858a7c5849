"""The base of the models that are kept in Redis."""

from pydantic import ConfigDict

from agypool.model.base import Model


class Stored(Model):
    """Keeps the fields that a later release added, so that an older worker writes them back.

    A stored name never changes: a renamed field keeps it as its alias. Neither does a default, which is not stored.
    """

    model_config = ConfigDict(extra="allow", validate_by_name=True, serialize_by_alias=True)
