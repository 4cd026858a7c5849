"""What `doctor` reports."""

from typing import Literal

from pydantic import Field

from agypool.model.base import Model


class DoctorCheck(Model):
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    code: str | None = None


class Checkup(Model):
    checks: list[DoctorCheck]
    models: dict[str, str] = Field(default_factory=dict)
    """Labels by slug."""

    @property
    def failure(self) -> DoctorCheck | None:
        return next((check for check in self.checks if check.status == "fail"), None)
