"""Shortens a result for a page, which a host's model pays for by the token. Pure."""

from agypool.mcp.paging import Reply
from agypool.model.finding import is_within
from agypool.model.row import Result

_OF_THE_JOB = {"id", "key", "state", "waiting", "error", "metadata", "denials", "outputs"}


def brief(result: Result, all_evidence: bool = False) -> Reply:
    """Give a result with its job's own fields, and without its history or what is empty.

    Its evidence is that of the fields in doubt, unless all of it is asked for.
    """
    job = result.job.model_dump(mode="json", include=_OF_THE_JOB)
    doubted = [name for finding in result.findings for name in finding.fields]
    evidence = {
        path: {"page": found["page"], "quote": found["quote"]}
        for path, found in result.evidence.items()
        if all_evidence or any(is_within(path, name) for name in doubted)
    }
    is_text = result.job.data is None and isinstance(result.value, str)
    own = {
        "response" if is_text else "data": result.value,
        "row": None if result.row.keys() == {"key"} else result.row,
        "findings": [finding.model_dump(exclude_defaults=True) for finding in result.findings],
        "evidence": evidence or None,
        "reviewed": result.reviewed,
        "warnings": result.warnings,
        "unchecked": result.unchecked or None,
    }
    head = {"number": result.number, "status": result.status, "version": result.version}
    return head | {name: value for name, value in (job | own).items() if value not in (None, [])}
