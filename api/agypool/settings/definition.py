"""Defines every setting, with its type and default."""

import os
import re
import sys
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, ValidationInfo, field_serializer

from agypool.model.base import Input
from agypool.model.duration import format_duration, parse_timedelta
from agypool.model.engine import EngineName
from agypool.model.errors import InvalidInput
from agypool.model.tier import TIERS, Tier

Auth = Literal["api-key", "cloud", "login"]
REDIS_SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
_HANDOVER = "AGYPOOL_HANDOVER"


def parse_share(value: object) -> float:
    """Parse `10%` or `0.1` as a fraction below 1."""
    text = str(value).strip()
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = -1
    if not 0 <= share < 1:
        raise InvalidInput(f"reserve {text!r} is not a share below 100%. Write it like 10%.")
    return share


def _span(value: object, info: ValidationInfo) -> timedelta:
    return parse_timedelta(value, info.field_name or "")


def _split_names(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _redis_url(url: str) -> str:
    if url.partition("://")[0] not in REDIS_SCHEMES:
        raise InvalidInput(f"redis_url must start with one of {', '.join(f'{s}://' for s in REDIS_SCHEMES)}.")
    return url


def _files_url(url: str) -> str:
    if url.startswith("s3://"):
        return url.rstrip("/")
    if re.match(r"(?!file:)\w+://", url):
        raise InvalidInput("files_url must be a folder or start with s3://.")
    return str(_absolute(Path(url.removeprefix("file://"))))


def _absolute(path: Path) -> Path:
    return path.expanduser().resolve()


def _executable(name: str) -> str:
    return str(Path(name).expanduser().absolute()) if os.sep in name else name


Span = Annotated[timedelta, BeforeValidator(_span), PlainSerializer(lambda span: format_duration(span.total_seconds()))]
Folder = Annotated[Path, AfterValidator(_absolute)]


class Settings(Input):
    """The settings of one pool, which docs/settings.md describes."""

    home: Folder
    redis_url: Annotated[str, AfterValidator(_redis_url)] | None = Field(default=None, repr=False)
    files_url: Annotated[str, AfterValidator(_files_url)] | None = None
    engine: EngineName = "cli"
    agy: Annotated[str, AfterValidator(_executable)] | None = None
    auth: Auth | None = None
    account: Annotated[str, Field(pattern=r"^[\w.-]{1,40}$")] | None = None
    token: str | None = Field(default=None, repr=False)
    metrics_token: str | None = Field(default=None, repr=False)
    bind: str = "127.0.0.1"
    port: int | None = Field(default=None, ge=0, le=65535)
    allowed_hosts: Annotated[list[str] | str, BeforeValidator(_split_names)] = Field(default_factory=list)
    pass_env: Annotated[list[str] | str, BeforeValidator(_split_names)] = Field(default_factory=list)
    tiers: dict[str, Tier] = Field(default_factory=dict)
    slots: int = Field(default=16, ge=1, le=1024)
    reserve: Annotated[float, BeforeValidator(parse_share)] | None = None
    use_credits: bool = False
    drain: Span = timedelta(seconds=30)
    lease: Span = Field(default=timedelta(seconds=10), ge=timedelta(seconds=2))
    host_patience: Span = timedelta(minutes=5)
    idle: Span = timedelta(minutes=1)
    retention: Span | None = None
    time_scale: float = Field(default=1, gt=0, le=1)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    simulate: bool = False

    @field_serializer("tiers")
    def _serialize_tiers(self, tiers: dict[str, Tier]) -> dict[str, Any]:
        return {name: {"model": tier.model, "timeout": format_duration(tier.timeout)} for name, tier in tiers.items()}

    @property
    def all_tiers(self) -> dict[str, Tier]:
        return TIERS | self.tiers

    @property
    def state(self) -> Path:
        """Return the folder for this pool's own files. A simulated pool shares none with the real one."""
        return self.home / "simulated" if self.simulate else self.home

    @property
    def file_store(self) -> str:
        return self.files_url or str(self.state / "files")

    def make_home(self) -> None:
        try:
            self.home.parent.mkdir(parents=True, exist_ok=True)
            for folder in (self.home, self.state):
                folder.mkdir(mode=0o700, exist_ok=True)
                if folder.stat().st_mode & 0o077 and folder.stat().st_uid == os.getuid():
                    folder.chmod(0o700)
        except OSError as error:
            raise InvalidInput(
                f"{self.home} cannot be the home: {error.strerror}. Set AGYPOOL_HOME to a writable folder.",
                "INVALID_SETTING",
            ) from None

    def child_command(self, module: str, *arguments: str) -> tuple[list[str], dict[str, str]]:
        """Return the command and environment that run one of the pool's own processes with these settings."""
        # -P, so that a file in the working directory cannot stand in for a module.
        return [sys.executable, "-P", "-m", module, *arguments], {**os.environ, _HANDOVER: self.model_dump_json()}

    @classmethod
    def from_parent(cls) -> Self:
        return cls.model_validate_json(os.environ.pop(_HANDOVER))
