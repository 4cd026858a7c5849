"""Defines what remote callers send. A job's fields stay a mapping, for JobSpec to check with the operator's tiers."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, WithJsonSchema, model_validator

from agypool.client.async_pool import AsyncPool
from agypool.client.batch_handle import AsyncBatchHandle
from agypool.client.job_handle import AsyncJobHandle
from agypool.model.answer_options import AnswerOptions
from agypool.model.base import Input, has_surrogates, option, without_nulls
from agypool.model.budget import BUDGET_HELP, Budget
from agypool.model.errors import InvalidInput
from agypool.model.spec import Argument, JobSpec, WithJobOptions, job_json_schema
from agypool.model.tier import Effort
from agypool.submit.prepare import own_fields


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


class RetryRequest(Input):
    codes: list[str] = option("Only jobs that ended with one of these error codes.", [])
    tier: str | None = None
    model: Argument | None = None
    effort: Effort | None = None
    timeout: str | int | None = None
    max_tokens: Budget | None = option("Each job's new budget. Without it, a job that has spent its own stays failed.")

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, given: Any) -> Any:
        return without_nulls(given, cls.model_fields)
