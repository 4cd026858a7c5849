"""Runs many jobs to get one table, for `batch` and `extract`."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from agypool.cli import views
from agypool.cli.options import STDOUT, Cite, Common, Detach, Details, Explode, Output, Text
from agypool.cli.output import print_json, print_json_lines, print_text, say
from agypool.cli.progress import exit_status, watch_batch
from agypool.cli.sample_report import sample_report
from agypool.client.admin import Admin
from agypool.client.batch_handle import BatchHandle
from agypool.client.foreground import Foreground
from agypool.client.outputs import Outputs, export_target
from agypool.client.submitter import StartedBatch, Submitter
from agypool.model.batch import Batch, ExportTarget
from agypool.model.budget import BUDGET_HELP
from agypool.model.errors import AgypoolError, InvalidInput, PoolUnavailable
from agypool.model.outcome import BUDGET, PERMANENT_ERRORS
from agypool.model.output import FORMATS
from agypool.model.reasons import PauseReason
from agypool.model.row import ROW_STATUSES
from agypool.reports.export import check_target
from agypool.reports.tabulator import Tabulator
from agypool.submit.batch import Submission
from agypool.system.output_files import refuse_inputs, will_be_kept


@Parameter(name="*", group=Group("Batch options", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class BatchFlags:
    output: Annotated[Output, Parameter(help=f"The table to write: {FORMATS}. - is stdout.")] = None
    explode: Explode = None
    details: Details = False
    cite: Cite = False
    detach: Detach = False
    dry_run: Annotated[bool, Parameter(help="Check everything, say what it would cost, and queue nothing.")] = False
    fresh: Annotated[bool, Parameter(help="Start anew, and reuse nothing from earlier runs.")] = False
    max_tokens: Annotated[str | None, Parameter(help=BUDGET_HELP)] = None
    max_job_tokens: Annotated[int | None, Parameter(help="Fail a job once it has used so many tokens.")] = None
    key: Annotated[Text, Parameter(help="Your id for the batch, by which other commands find it.")] = None

    @property
    def job_budget(self) -> dict[str, int]:
        return {} if self.max_job_tokens is None else {"max_tokens": self.max_job_tokens}


BATCH_FLAGS = BatchFlags()


class BatchRunner:
    """Runs a batch as its flags ask: as a dry run, detached, or in the foreground."""

    def __init__(self, inputs: Iterable[str | Path | None], flags: BatchFlags, common: Common) -> None:
        self._flags, self._common = flags, common
        if flags.output == STDOUT and (flags.detach or common.json):
            raise InvalidInput("-o - prints the rows, so it goes with neither --detach nor --json. Name a file.")
        self.output = output = None if flags.output == STDOUT else flags.output
        refuse_inputs(output, inputs)
        self.target = export_target(output, flags.explode, flags.details, flags.cite) if output else None
        self.session = common.session(runs_agy=not flags.dry_run)
        self._foreground = Foreground(self.session)
        self.submitter = Submitter(self.session, None if flags.detach else self._foreground)

    def run(self, submission: Submission, start: Callable[[], StartedBatch], compare: bool = False) -> int:
        """Run the batch that `start` submits, and give the exit status. With `compare`, it then submits the other."""
        flags, output = self._flags, self.output
        for note in submission.notes:
            say(note)
        Tabulator(submission.layout, flags.explode, flags.details, flags.cite)  # refuses what does not fit
        if flags.dry_run:
            return self._dry_run(submission)
        if submission.sampled_from:
            return self._sample(submission, start, compare)
        if flags.detach:
            batch_id = start().id
            if (started := BatchHandle(self.session, batch_id).get()).paused and started.waiting:
                say(started.waiting.message)
            if output and not self.session.local:
                say(f"Only the local pool writes -o by itself. Later, run: agypool export {batch_id} -o {output}")
            elif output and will_be_kept(self.session.settings.state, output):
                say(f"{output} is not as the pool wrote it, so it will be kept under a numbered name.")
            self._common.show({"id": batch_id}, batch_id)
            return 0
        ended, already_done = self._follow(start)
        if not output and not self._common.json:
            self._print_rows(ended.id)
        statuses = self._finish(ended, already_done)
        if self._common.json:
            print_json(ended.model_dump(mode="json") | {"rows": statuses, "output": output and str(output)})
        return exit_status(ended)

    def _follow(self, start: Callable[[], StartedBatch]) -> tuple[Batch, int]:
        """Run a batch in the foreground. Give it once it has ended, and how many jobs an earlier run had done."""
        started = None
        try:
            with self._foreground:
                started = start()
                say(f"Batch {started.id}: {started.total:,} jobs.")
                # A failure of this command's own output is raised by `_finish`, and other outputs are not its concern.
                return watch_batch(self.session, started.id).replace(export_errors={}), started.already_done
        except (KeyboardInterrupt, PoolUnavailable) as error:
            if started and getattr(error, "code", None) != "REDIS_UNAVAILABLE":
                keep = f"`agypool export {started.id} -o FILE` writes what is done"
                say(f"Paused batch {started.id}. {self._how_to_resume(started.id)}; {keep}.")
            raise

    def _how_to_resume(self, batch_id: str) -> str:
        with suppress(AgypoolError):
            if BatchHandle(self.session, batch_id).get().paused not in (None, PauseReason.UNATTENDED):
                return f"`agypool status {batch_id}` says what resumes it"
        return "The same command resumes it"

    def _finish(self, ended: Batch, already_done: int) -> Counter[str]:
        """Write the output, say how the batch went, and count its rows by status."""
        written = self._write(ended.id, self.target) if self.target else None
        statuses = written or +Counter[str](dict(ended.rows.items()))
        reused = ended.reused + already_done
        parts = [views.counted((status, statuses[status]) for status in ROW_STATUSES)]
        parts += [f"{ended.unchecked:,} unchecked"] if ended.unchecked else []
        parts += [f"{reused:,} reused"] if reused else []
        parts += [f"{views.tokens(ended.usage)} in this batch"] if ended.usage else []
        say("; ".join(parts) + (f". Wrote {self._flags.output}." if written else "."))
        for advice in views.review_advice(ended):
            say(advice)
        if not (ended.rows["failed"] or ended.rows["review"]):  # A person has settled what failed.
            return statuses
        lasting = (*PERMANENT_ERRORS, BUDGET)
        if transient := {code: count for code, count in ended.errors.items() if code not in lasting}:
            how = f"`agypool retry {ended.id}` queues these again" if ended.paused else "the same command retries these"
            say(f"Failed: {views.counted(transient)} ({how}).")
        if permanent := {code: count for code, count in ended.errors.items() if code in lasting}:
            say(f"Failed: {views.counted(permanent)} (left as they are by a second run).")
        return statuses

    def _write(self, batch_id: str, target: ExportTarget) -> Counter[str] | None:
        outputs = Outputs(self.session)
        if not self.session.local:
            return outputs.export(batch_id, target)
        for note in outputs.notes(batch_id, target):
            say(note)
        if not (statuses := outputs.followed(batch_id, target)):
            say(f"A later command took {self._flags.output}. `agypool export {batch_id} -o FILE` writes this batch.")
        return statuses

    def _print_rows(self, batch_id: str) -> None:
        print_json_lines(
            BatchHandle(self.session, batch_id).rows(self._flags.explode, self._flags.details, self._flags.cite)
        )

    def _sample(self, submission: Submission, start: Callable[[], StartedBatch], compare: bool) -> int:
        """Run a sample, and then the other batch of a comparison. Print the rows, a forecast and the comparison."""
        if self._flags.detach:
            raise InvalidInput("--sample shows its results at once, so it cannot be detached.")
        # What the sample takes of the quota shows between two readings.
        Admin(self.session).refresh_quota(start_worker=True)
        ended, already_done = self._follow(start)
        Admin(self.session).refresh_quota()
        handle = BatchHandle(self.session, ended.id)
        rows, status, comparison = (
            list(handle.rows(self._flags.explode, True, self._flags.cite)),
            exit_status(ended),
            None,
        )
        forecast = handle.forecast(round(ended.total * (submission.sampled_from / submission.total - 1)))
        self._finish(ended, already_done)
        if compare:
            other, _ = self._follow(start)
            status, comparison = max(status, exit_status(other)), handle.comparison()
        if self._common.json:
            print_json({"id": handle.id, "rows": rows, "forecast": forecast, "comparison": comparison})
        elif self._flags.output == STDOUT:
            self._print_rows(ended.id)
        else:
            print_text(sample_report(rows, ended, forecast, comparison))
        return status

    def _dry_run(self, submission: Submission) -> int:
        if self.target:
            check_target(submission.kind, submission.layout, self.target)
        cost = self.submitter.estimate(submission, self._flags.key, self._flags.fresh)
        items = submission.items(0) if self._common.json else ()
        jobs = [each.preview() | {"row": item.row} for item in items for each in (item, *item.others)]
        first = next(submission.items(0)).prepared
        total = submission.total + submission.extra_jobs
        text = f"{total:,} jobs are in order, and none was queued.\n{views.estimate(cost)}\n"
        text += f"The first, on {first.choice.model}:\n{first.task.prompt[:1000]}"
        self._common.show({"total": total, **dict(cost), "jobs": jobs}, text)
        return 0
