"""A request that has not been answered yet, however many launches that takes."""

import hashlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from agypool_sim.files import UnreadableFile, file_text, named_files
from agypool_sim.wire import PAGE_BREAK, encode


class Job:
    def __init__(self, request: str, key: str, files: list[str], spent: float = 0) -> None:
        self.request = request
        self.key = key
        self.files = files
        self.spent = spent

    @classmethod
    def from_prompt(cls, prompt: str, roots: list[str]) -> Job:
        # Without the workspace path, a job started again in another folder keeps its key.
        neutral = prompt
        for root in sorted(roots, key=len, reverse=True):
            neutral = neutral.replace(root, "")
        digest = hashlib.sha256(encode(neutral))
        files = named_files(prompt, roots)
        for path in files:
            with suppress(OSError):
                digest.update(Path(path).read_bytes())
        return cls(prompt, digest.hexdigest()[:16], files)

    @cached_property
    def searchable_text(self) -> str:
        texts = [self.request]
        for path in self.files:
            with suppress(UnreadableFile):
                texts.append(file_text(path).replace(PAGE_BREAK, ""))
        return "\n".join(texts)

    def draw(self, purpose: str) -> float:
        """Return a number in [0, 1) that looks random but is the same at each launch of this job."""
        return int.from_bytes(hashlib.sha256(encode(self.key + purpose)).digest()[:6]) / 2**48

    def seconds(self, setting: float | list[float]) -> float:
        if isinstance(setting, list):
            return setting[0] + (setting[1] - setting[0]) * self.draw("seconds")
        return setting
