import time

import pytest

from agypool.model.outcome import Outcome
from agypool_worker.engine.causes import cause_of_agy_error, cause_of_text


@pytest.mark.parametrize(
    ("outcome", "text"),
    [
        ("ACCOUNT_BLOCKED", "PERMISSION_DENIED (code 403): Verify your account to continue."),
        ("ACCOUNT_BLOCKED", "Eligibility check failed: this account is not eligible."),
        ("AUTH", "Authentication expired. Please log back in."),
        ("AUTH", "Error 400, Message: API key not valid., Status: INVALID_ARGUMENT"),
        ("CAPACITY", "plan model not specified; you must specify a valid model"),
        ("CAPACITY", "RESOURCE_EXHAUSTED (code 429): You have exhausted your capacity on this model. Resets in 0s."),
        ("CAPACITY", "Error 429: You exceeded your current quota. Please retry in 41.5s."),
        ("CAPACITY", 'Post "https://daily-example.googleapis.com/v1": RESOURCE_EXHAUSTED (code 429)'),
        ("CAPACITY", "request failed: the connection went away"),
        ("CAPACITY", "read tcp: no route to host"),
        ("CAPACITY", "Error 500, Message: oh"),
        ("INVALID_MODEL", "Error 404, Message: models/old is not found"),
        ("INVALID_REQUEST", "Error: invalid --json-schema: property 'ineligible' has no type"),
        ("INTERRUPTED", "context canceled"),
        (None, "failure in 3f0a-429-503 after 401ms"),
        (None, 'Your previous response contained a malformed call: write("Terms of Service, quota reached")'),
    ],
)
def test_what_an_error_means(outcome: str | None, text: str) -> None:
    assert cause_of_text(text).outcome == outcome
    assert cause_of_agy_error({"short_error": text}).outcome == outcome


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("Individual quota reached. Resets in 167h39m.", 167 * 3600 + 39 * 60),
        ("Individual quota reached. Resets in 45s.", 45),
        ("Individual quota reached. Resets in ~2h 5m.", 7500),
        ("Individual quota reached. It refreshes in 5 days, 9 hours.", 5 * 86400 + 9 * 3600),
        ("Individual quota reached. Resets in 99999999999999h.", 31 * 86400),
        ("RESOURCE_EXHAUSTED: quota exceeded, retry in 30 minutes", 1800),
        ("You have exhausted your quota on this model.", None),
        ("Your AI credits balance is too low to continue.", None),
        (f"Error 429: You exceeded your current quota. Retry in 20s. {'x ' * 600} quotaId:RequestsPerDay", None),
    ],
    ids=lambda value: str(value)[:60],
)
def test_when_a_quota_resets(text: str, seconds: int | None) -> None:
    cause = cause_of_text(text)
    assert (cause.outcome, cause.resets_in) == (Outcome.QUOTA, seconds)


def test_fields_speak_when_the_words_do_not() -> None:
    assert cause_of_agy_error({"short_error": "oh", "error_code": 401}).outcome is Outcome.AUTH
    assert cause_of_agy_error({"short_error": "oh", "retryable": True}).outcome is Outcome.CAPACITY
    assert cause_of_agy_error({"status": "DEADLINE_EXCEEDED", "reason": "print_timeout"}).outcome is Outcome.TIMEOUT


@pytest.mark.parametrize("piece", ["1", "1s", "a", " ", "model/", "account ", "http://"])
def test_a_long_error_takes_no_time(piece: str) -> None:
    began = time.process_time()
    assert len(cause_of_text("Resets in " + piece * 200_000).message) <= 1000
    assert time.process_time() - began < 1
