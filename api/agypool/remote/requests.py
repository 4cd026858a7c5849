"""Defines what remote callers send. A job's fields stay a mapping, for JobSpec to check with the operator's tiers."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from agypool.client.async_pool import AsyncPool
from agypool.client.batch_handle import AsyncBatchHandle
from agypool.client.job_handle import AsyncJobHandle
from agypool.model.answer_options import AnswerOptions
from agypool.model.base import Input, has_surrogates, option, without_nulls
from agypool.model.budget import BUDGET_HELP, Budget
from agypool.model.corrections import Corrections
from agypool.model.decision import Decision
from agypool.model.errors import InvalidInput
from agypool.model.spec import Argument, JobSpec, WithJobOptions, job_json_schema
from agypool.model.tier import Effort
from agypool.submit.prepare import own_fields

LAST_ROW = 10**12
"""With `each`, rows are numbered with gaps, so a number can be far above their count."""
MOST_DECISIONS = 500
"""The reply to so many fits in one MCP result."""
RowNumber = Annotated[int, Field(ge=1, le=LAST_ROW)]


def set_fields(job: dict[str, Any]) -> dict[str, Any]:
    """Give the fields that a remote caller set on a job. A null sets nothing, so it replaces no option of a batch."""
    return dict(without_nulls(job, JobSpec.model_fields))


JobFields = Annotated[dict[str, Any], AfterValidator(set_fields), WithJsonSchema(job_json_schema())]


def check_text(request: Any) -> None:
    """Refuse JSON that could not be stored as UTF-8. HTTP and MCP call this once, as a request comes in."""
    try:
        if has_surrogates(request):
            raise InvalidInput("The request holds half of a surrogate pair, which is not text. Send UTF-8.")
    except RecursionError:
        raise InvalidInput("The request is nested too deeply. Flatten it.") from None


class BatchRequest(AnswerOptions, WithJobOptions):
    jobs: list[JobFields | str] = Field(min_length=1, description="Each a job, or only its prompt.")
    max_tokens: Budget | None = option(BUDGET_HELP)

    async def submit(self, pool: AsyncPool) -> AsyncBatchHandle:
        jobs, defaults = self.jobs, dict(self.options)
        if (job_budget := defaults.pop("max_tokens", None)) is not None:  # as a keyword, it is the batch's
            jobs = [{"max_tokens": job_budget, **own_fields(job)} for job in jobs]
        answers = self.model_dump(include=set(AnswerOptions.model_fields))
        return await pool.submit_many(jobs, key=self.key, max_tokens=self.max_tokens, **answers, **defaults)


class ReviewRequest(WithJobOptions):
    repo: str
    staged: bool = option("Review `git diff --staged`.", False)
    unstaged: bool = option("Review `git diff`.", False)
    base: Argument | None = option("Review `git diff BASE`; HEAD takes all that is uncommitted.")
    prompt: str | None = option("What to look for above all.")

    async def submit(self, pool: AsyncPool) -> AsyncJobHandle:
        return await pool.review(**self.model_dump(exclude={"options"}), **self.options)


class ResumeRequest(Input):
    max_tokens: Budget | None = option("The batch's new budget, in all.")


class _Request(Input):
    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        return without_nulls(given, cls.model_fields)


class RetryRequest(_Request):
    codes: list[str] = option("Only jobs that ended with one of these error codes.", [])
    tier: str | None = None
    model: Argument | None = None
    effort: Effort | None = None
    timeout: str | int | None = None
    max_tokens: Budget | None = option("Each job's new budget. Without it, a job that has spent its own stays failed.")
    review: bool = option("Have the `tier` or `model` read a batch's doubtful rows again instead.", False)
    rows: list[RowNumber] = option("With `review`, read these rows again, doubtful or not.", [])


class DecisionsRequest(Input):
    decisions: list[Decision] = Field(min_length=1, max_length=MOST_DECISIONS)


class _TableRequest(_Request):
    sheet: str | None = option("The workbook's sheet, by name or number.")
    encoding: str | None = option("The encoding of a CSV that is not Unicode.")


class CorrectRequest(_TableRequest):
    file: str = Field(min_length=1, description="The edited export: an upload's id, or a path in a root.")
    dry_run: bool = option("Say what would change, and store nothing.", False)
    overwrite: bool = option("Take each cell as it is, also where the row has changed since the export.", False)

    async def correct(self, batch: AsyncBatchHandle) -> Corrections:
        return await batch.correct(self.file, **self.model_dump(exclude={"file"}))


class ScoreRequest(_TableRequest):
    truth: str | None = option("A table of the true values: an upload's id, or a path in a root.")
