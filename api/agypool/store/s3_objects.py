"""Lists and reads a user's documents in S3, with the AWS credentials of this process."""

import re
from collections.abc import Iterator
from typing import Any

lazy import fsspec

from agypool.model.errors import InvalidInput, PoolUnavailable
from agypool.model.spec import MAX_FILE_BYTES

SCHEME = "s3://"
_BLOCK_BYTES = 8 << 20


def list_objects(url: str) -> tuple[str, list[str]]:
    """Give the folder that an object, a prefix or a pattern starts in, and the URLs of the objects that it names."""
    path, files = url.removeprefix(SCHEME).rstrip("/"), filesystem()
    start = re.split(r"[*?\[]", path)[0]
    if "/" not in start and (start != path or not path):
        raise InvalidInput(f"{url} names no bucket. Write it like s3://bucket/folder.")
    try:
        found = files.find(path)
        if not found and start != path:
            matches = files.glob(path, detail=True)
            found = [
                key
                for name, info in matches.items()
                for key in ([name] if info["type"] == "file" else files.find(name))
            ]
    except Exception as error:  # S3's client has error classes of its own
        raise InvalidInput(f"Cannot list {url}: {error}. Check the path and your AWS credentials.") from None
    if not (keys := [key for key in found if not key.endswith("/")]):
        raise InvalidInput(f"There is nothing at {url}. Check the path; upper and lower case differ.")
    return SCHEME + start.rpartition("/")[0], [SCHEME + key for key in keys]


def read_object(url: str) -> Iterator[bytes]:
    """Give an object's content. One that is too large is cut just past the limit, where it is then refused."""
    try:
        with filesystem().open(url, "rb", cache_type="none") as file:
            while file.tell() <= MAX_FILE_BYTES and (block := file.read(_BLOCK_BYTES)):
                yield block
    except (FileNotFoundError, PermissionError) as error:
        raise InvalidInput(f"The object is unreadable ({error}). Check its path and permissions.") from None
    except Exception as error:  # An outage is no document's fault, and ends the submit.
        raise PoolUnavailable(f"Cannot read {url}: {error}. Try again.", "FILES_UNAVAILABLE") from None


def filesystem() -> Any:
    try:
        return fsspec.filesystem("s3", use_listings_cache=False)
    except ImportError:
        raise InvalidInput(
            "An s3:// path needs agypool's `s3` extra. In its folder, run: pip install '.[s3]'."
        ) from None
