"""Writes the outputs that a caller names. Every interface writes a user's files through here."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from agypool.client.session import Session
from agypool.model.base import has_surrogates
from agypool.model.batch import ExportTarget
from agypool.model.errors import AgypoolError, InvalidInput
from agypool.model.output import printable
from agypool.reports.export import export
from agypool.reports.scheduled_exports import failure, write_due
from agypool.store.exports import export_name
from agypool.system.output_files import OutputFiles, open_output
from agypool.tables.write import writing

log = logging.getLogger("agypool")


def export_target(path: str | Path, explode: str | None, details: bool, cite: bool = False) -> ExportTarget:
    if has_surrogates(absolute := str(Path(path).absolute())):
        raise InvalidInput(f"The path {printable(absolute)} is not valid UTF-8. Name another.")
    return ExportTarget(path=absolute, explode=explode, details=details, cite=cite)


class Outputs:
    def __init__(self, session: Session) -> None:
        self._session = session

    def export(self, batch_id: str, target: ExportTarget) -> Counter[str]:
        """Write the batch as it stands. If the path follows this batch it goes on doing so, with these options."""
        with self._session() as store, self.opened(Path(target.path), batch_id) as files:
            own = store.exports.get(export_name(target.path)) if self._session.local else None
            own = own if own and own.batch_id == batch_id else None
            try:
                statuses = export(store, store.batches.header(batch_id), target, files)
            except (AgypoolError, OSError) as error:
                if own and own.target.options == target.options:
                    store.exports.finish(own, failure(own, error), [])
                raise
            if own:
                store.exports.finish(store.exports.update(own, **dict(target)), None, [])
            return statuses

    def write(self, path: Path, content: bytes) -> None:
        with self.opened(path) as files, writing(path, files.put) as file:
            file.write(content)

    @contextmanager
    def opened(self, path: Path, batch_id: str | None = None) -> Iterator[OutputFiles]:
        """Open an output, and log what is set aside. Once written, it no longer follows any batch but this one."""
        with self._session() as store, open_output(self._session.settings.state, path) as files:
            earlier = store.exports.get(export_name(path)) if self._session.local else None
            try:
                yield files
            finally:
                for note in files.notes:
                    log.warning("%s", note)
            if earlier and earlier.batch_id != batch_id:
                store.exports.release(earlier)

    def catch_up(self, batch_id: str) -> None:
        """Write those of the batch's outputs that are due, so that a wait never returns before them."""
        if self._session.local:
            with self._session() as store:
                write_due(store, self._session.settings.state, store.exports.of_batch(batch_id))

    def notes(self, batch_id: str, only: ExportTarget | None = None) -> list[str]:
        """Say which files were set aside when the outputs that follow this batch were written."""
        with self._session() as store:
            return store.exports.notes(batch_id, export_name(only.path) if only else None)

    def followed(self, batch_id: str, target: ExportTarget) -> Counter[str] | None:
        """Finish an output that follows the batch, and count its rows. Give None if a later command took its path."""
        name = export_name(target.path)
        self.catch_up(batch_id)
        with self._session() as store:
            if not (own := store.exports.get(name)) or own.batch_id != batch_id:
                return None
            if error := store.batches.get(batch_id).export_errors.get(name):
                raise InvalidInput(error)
            if not own.target.written:
                return self.export(batch_id, target)
            return +Counter[str](dict(store.rows.counts(batch_id).items()))
