"""A user's pattern or check runs under a limit, so none freezes a worker and none is refused on suspicion."""

from support.clients import client_of, ok
from support.documents import put


def named(pattern):
    return {"type": "object", "properties": {"name": {"type": "string", "pattern": pattern}}, "required": ["name"]}


def test_a_pattern_that_backtracks_fails_its_own_job(fleet, pool):
    prompt = "Name: Featherstonehaugh Cholmondeley Worcestershire International Holdings & Co"
    job = pool.submit(prompt, schema=named(r"^(\D|\D\D)*\d$"), max_attempts=1).wait(30)
    assert (job.error.code, "took more than 2 s" in job.error.message) == ("SCHEMA", True)
    assert pool.submit("Name: Acme Ltd", schema=named("^([A-Za-z]+ ?)*$")).wait(30).data == {"name": "Acme Ltd"}


def test_a_remote_caller_may_use_an_ordinary_email_pattern(fleet, pool):
    schema = named(r"^[\w.+-]+@([\w-]+\.)+[A-Za-z]{2,}$")
    with client_of(fleet.serve()) as api:
        job = ok(api.post("/v1/jobs", json={"prompt": "Name: ann@mail.example.org", "schema": schema}))
    assert pool.job(job["id"]).wait(30).data == {"name": "ann@mail.example.org"}


def test_checks_that_run_too_long_mark_their_own_row(fleet, pool):
    documents = [put(fleet.folder / f"{n}.txt", "Total: 1\n" + "Tag: 1\n" * n) for n in (90, 1)]
    checks = [f"all(a + b + {n} > 0 for a in tags for b in tags)" for n in range(600)]
    batch = pool.extract(documents, fields="total int, tags[] int", check=checks)
    batch.wait(60)
    slow, quick = batch.results()
    assert (slow.status, quick.status) == ("review", "ok")
    assert "took more than 5 s" in slow.error
