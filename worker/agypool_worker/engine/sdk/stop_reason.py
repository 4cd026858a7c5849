"""Reads why a reply ended from the conversation's database, since the engine does not tell the SDK."""

import sqlite3
from contextlib import closing
from pathlib import Path

from google.protobuf import empty_pb2, unknown_fields

# These are field numbers of the engine's own messages. The SDK is pinned, and tests on the real engine cover them.
_MODEL_REPLY, _STOP_REASON = 20, 12


def last_reply_ended(database: Path) -> bool:
    """Tell whether Gemini gave a known reason for the end of the last reply. The engine takes any end as normal."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as connection:
        for (payload,) in connection.execute("SELECT step_payload FROM steps ORDER BY idx DESC"):
            if isinstance(reply := _field(payload, _MODEL_REPLY), bytes):
                return bool(_field(reply, _STOP_REASON))
    return False


def _field(message: bytes, number: int) -> object:
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return next((field.data for field in fields if field.field_number == number), None)
