"""Words what a sample gave: its rows, a forecast, and any comparison."""

from collections.abc import Sequence
from typing import Any

from agypool.cli import views
from agypool.model.batch import Batch, Comparison, Forecast


def sample_report(
    rows: Sequence[dict[str, Any]], ended: Batch, forecast: Forecast | None, comparison: Comparison | None
) -> str:
    columns = [column for column in rows[0] if column not in ("_job", "_attempts", "_model", "_reviewed")]
    cells = [["" if row[column] is None else row[column] for column in columns] for row in rows]
    lines = [views.table([columns, *cells], 40)]
    if ended.ran and ended.usage:
        each = "document" if ended.kind == "extract" else "row"
        each = each if ended.total == sum(ended.rows.values()) else "job"
        lines.append(f"\n{ended.usage.total_tokens // ended.ran:,} tokens per {each}")
    if forecast:
        lines.append(f"Forecast: {views.forecast(forecast)}")
    if comparison:
        lines.append(f"\n{_comparison_tables(comparison)}")
    return "\n".join(lines)


def _comparison_tables(comparison: Comparison) -> str:
    costs = [
        (
            f"--read {read}",
            f"{stats.answered} of {stats.answered + stats.unanswered}",
            "unknown" if stats.tokens_per_document is None else f"{stats.tokens_per_document:,}",
            "unknown" if stats.seconds_per_document is None else f"{stats.seconds_per_document:.1f}",
        )
        for read, stats in (("file", comparison.file), ("text", comparison.text))
    ]
    agreement = [(field, f"{count} of {comparison.documents}") for field, count in comparison.agreement.items()]
    differences = [(each.document, each.field, each.file, each.text) for each in comparison.differences]
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        ("", "answered", "tokens each", "seconds each"): costs,
        ("field", "same both ways"): agreement,
        ("document", "field", "as file", "as text"): differences,
    }
    return "\n\n".join(views.table([head, *rows], 40) for head, rows in tables.items() if rows)
