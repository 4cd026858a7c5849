"""The console, in a real browser."""

import functools
import http.server
import json
import re
import threading

import httpx
import pypdfium2
import pytest
from playwright.sync_api import expect

from agypool.client.admin import Admin
from agypool.client.submitter import BatchOptions, Submitter
from agypool.submit.row_file import RowFile, from_file
from support.console import DESK, PHONE, served_pool, visiting
from support.documents import notes, put, read_csv, rule
from support.environment import ROOT, preparer_of, until
from support.seed import stock_batch, stock_history

HOSTILE = "\"'><img src=x id=planted onerror=alert(1)><b id=planted>{{7*7}}`<i id=planted>`" + "W" * 90
SECTIONS = ("", "/batches", "/jobs", "/failures", "/workers")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with served_pool(tmp_path_factory.mktemp("console")) as environment:
        yield environment


@pytest.fixture
def tab(browser):
    with visiting(browser) as page:
        yield page


@pytest.fixture(scope="module")
def signed_in(site, browser):
    with visiting(browser) as page:
        page.goto(site.web.console)
        yield page


@pytest.fixture
def page(signed_in):
    signed_in.set_viewport_size(DESK)
    return signed_in


def press(page, label, within="main", confirming=False):
    if confirming:
        page.once("dialog", lambda dialog: dialog.accept())
    page.locator(within).get_by_role("button", name=label, exact=True).click()


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def test_the_link_signs_in_to_the_console_and_nothing_else(site, tab):
    assert tab.goto(site.url).status == 401
    assert tab.goto(f"{site.url}/sign-in?key=wrong").status == 401
    assert not tab.context.cookies()

    # From a page of another origin, as in a terminal that runs in a browser.
    tab.goto("about:blank")
    tab.set_content(f'<a href="{site.web.console}">link</a>')
    tab.click("a")
    expect(tab).to_have_title("Overview · agypool")
    assert tab.url == site.url
    (cookie,) = tab.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert site.web.token not in cookie["value"]
    assert tab.goto(site.web.url).url == site.url
    assert [tab.goto(site.web.url + path).status for path in ("/v1/jobs", "/metrics")] == [401, 401]


def test_pages_update_by_themselves_and_fetch_nothing_from_elsewhere(site, page):
    site.scenario(rules=[{"match": "slowly", "script": [{"do": "timeout", "text": "So far"}, "hang"]}])
    asked = []
    page.on("request", lambda request: asked.append(request))
    page.goto(f"{site.url}/jobs")
    job = site.client.submit("Think slowly")
    page.get_by_role("link", name=job.id).click()
    expect(page.locator("#timeline")).to_contain_text(re.compile(r"Attempt 1\s*TIMEOUT.*Attempt 2\s*running", re.S))
    page.get_by_text("Partial answer").click()

    press(page, "Cancel", confirming=True)
    expect(page.locator("#timeline")).to_contain_text("Cancelled")
    expect(page.locator("#timeline").get_by_text("So far")).to_be_visible()  # what the reader opened stays open
    assert job.get().state == "cancelled"
    assert sum(request.is_navigation_request() for request in asked) == 2
    assert all(request.url.startswith(site.url) for request in asked)
    minutes = (job.get().created_at.minute + 45) % 60
    expect(page.locator("#timeline time").first).to_have_text(re.compile(rf"^\d\d:{minutes:02}$"))


def test_buttons_pause_resume_and_cancel(site, page):
    site.script("hang", repeat=True)
    batch = site.client.submit_many(["one", "two"])
    page.goto(f"{site.url}/batches/{batch.id}")
    press(page, "Pause pool", "header")
    expect(page.locator("main")).to_contain_text("The pool is paused")
    assert site.client.overview().fleet.paused
    press(page, "Pause")
    until(lambda: batch.get().paused == "operator")
    press(page, "Resume pool", "header")
    press(page, "Resume")
    until(lambda: batch.get().counts["running"] == 2)

    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Cancel")
    assert batch.get().state == "running"
    press(page, "Cancel", confirming=True)
    expect(page.locator("main")).to_contain_text("2 cancelled")


def test_failures_are_grouped_by_cause_and_a_retry_takes_only_that_cause(site, page):
    rules = [{"match": "silent", "script": ["empty"]}, {"match": "late", "script": ["timeout"]}]
    site.scenario(rules=rules)
    batch = site.client.submit_many(["silent 1", "late 1", "silent 2"], max_attempts=1)
    other, lone = (
        site.client.submit_many(["silent 3"], max_attempts=1),
        site.client.submit("late alone", max_attempts=1),
    )
    silent = site.client.submit("silent alone", max_attempts=1)
    assert (batch.wait().errors, lone.wait().error.code) == ({"EMPTY": 2, "TIMEOUT": 1}, "TIMEOUT")
    page.goto(f"{site.url}/failures")
    expect(page.locator("#EMPTY")).to_contain_text("4 jobs")
    expect(page.locator("#TIMEOUT")).to_contain_text("2 jobs")

    press(page, "Retry all", "#EMPTY", confirming=True)
    expect(page.get_by_role("status")).to_have_text("Queued 4 jobs again.")
    expect(page.locator("#EMPTY")).to_have_count(0)
    press(page, "Retry", "#TIMEOUT li:has-text('Jobs in no batch')", confirming=True)
    expect(page.get_by_role("status")).to_have_text("Queued 1 job again.")
    assert (batch.wait().errors, other.wait().errors) == ({"TIMEOUT": 1}, {})
    assert (lone.wait().state, silent.wait().state) == ("succeeded", "succeeded")


def test_a_row_shows_its_source_page_beside_its_fields(site, page):
    site.scenario()
    path = site.folder / "two-invoices.pdf"
    with pypdfium2.PdfDocument.new() as pdf:
        for name in ("luftschloss", "cloud-polishing"):
            with pypdfium2.PdfDocument(ROOT / f"examples/invoices/{name}.pdf") as one:
                pdf.import_pages(one)
        pdf.save(path)
    batch = site.client.extract(path, fields="vendor, total float: amount due", check="total < 100")
    batch.wait()
    page.goto(f"{site.url}/batches/{batch.id}")
    page.get_by_role("link", name="two-invoices.pdf").click()
    expect(page.get_by_label("vendor")).to_have_value("Luftschloß Büromöbel GmbH")
    sheet = page.locator(".sheet img")
    expect(sheet).to_have_js_property("naturalHeight", 2400)

    first = site.web.url + sheet.get_attribute("src")
    page.get_by_role("link", name="Next page").click()
    expect(page.locator("#source")).to_contain_text("page 2 of 2")
    second = site.web.url + sheet.get_attribute("src")
    assert page.request.get(first).body() != page.request.get(second).body()
    assert page.request.get(first.removesuffix("1") + "3").status == 404

    (site.folder / "scan.png").write_bytes(page.request.get(first).body())
    scan = site.client.extract(site.folder / "scan.png", fields="vendor")
    scan.wait()
    page.goto(f"{site.url}/jobs/{next(scan.results()).job.id}")
    page.get_by_role("link", name="Open the row").click()
    expect(sheet).to_have_js_property("naturalHeight", 2400)


def test_a_batch_shows_every_field_filters_its_rows_and_is_downloaded(site, page):
    names = [f"part_{letter}" for letter in "abcdefgh"]
    site.scenario(rules=[rule("Sesame", {"do": "command", "line": "ls"})])
    for name, last in (("a", "Plain"), ("b", "Sesame"), ("c", "")):
        put(site.folder / f"wide/{name}.txt", f"Part a: First\nPart h: {last}")
    batch = site.client.extract(site.folder / "wide", fields=", ".join(names), require="part_h")
    batch.wait()
    batch.decide([{"row": 1}])
    page.goto(f"{site.url}/batches/{batch.id}")
    expect(page.locator("#rows th")).to_have_text(["Row", "File", "Status", *names])
    expect(page.locator(".tabs a")).to_have_text(["All 3", "OK 2", "Review 1", "Reviewed 1", "Denied 1"])
    for tab, rows in (("OK 2", ["1", "2"]), ("Review 1", ["3"]), ("Reviewed 1", ["1"]), ("Denied 1", ["2"])):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator('[data-label="Row"]')).to_have_text(rows)

    press(page, "Download")
    page.get_by_label("Format").select_option("CSV")
    for box in page.get_by_role("checkbox").all():
        box.check()
    with page.expect_download() as download:
        press(page, "Save")
    first = read_csv(download.value.path())[0]
    assert (first["part_h"], first["part_h_quote"], first["_reviewed"]) == ("Plain", "Part h: Plain", "accepted")


def test_a_long_answer_is_shown_whole(site, page):
    answer = "A line of the answer.\n" * 4000 + "The end."
    site.script({"do": "answer", "text": answer})
    page.goto(f"{site.url}/jobs/{site.client.run('Go on and on').id}")
    assert page.locator("#answer pre").text_content().strip() == answer


def test_search_finds_ids_keys_and_parts_of_file_names_and_says_when_it_stops_short(site, page):
    site.scenario()
    job = site.client.submit("Hello", key="lone-key")
    rows = site.client.submit_many([{"prompt": "Hello", "key": "row-key"}], key="batch-key")
    put(notes(site, 60) / "Mu\u0308ller.txt", "Number: 0")
    documents = site.client.extract(site.folder / "notes", fields="number")
    documents.cancel()
    page.goto(site.url)

    def links(words):
        page.locator("main").focus()
        with page.expect_navigation():
            page.keyboard.type(f"/{words}\n")
        return page.locator("main :is(td:first-child a, a.name)").evaluate_all("all => all.map(it => it.pathname)")

    assert links("lone-key") == links(job.id) == [f"/console/jobs/{job.id}"]
    assert links("batch-key") == links(rows.id) == [f"/console/batches/{rows.id}"]
    assert links("row-key") == [f"/console/jobs/j-{rows.id[2:]}-1"]
    assert links("MÜLL") == [f"/console/batches/{documents.id}/rows/61"]
    assert links("no such thing") == []
    assert len(links("notes/")) == 50
    page.locator("#more").get_by_role("link", name="Search on").click()
    expect(page.locator("#found tbody tr")).to_have_count(11)
    expect(page.locator("#more")).to_have_count(0)


def test_hostile_text_stays_text_and_fits_a_phone(site, page):
    folder = site.folder / "documents"
    folder.mkdir()
    (folder / f"{HOSTILE}.md").write_text(f"Vendor: {HOSTILE}\n<script>alert(1)</script>")
    (folder / f"{HOSTILE}.pdf").write_text("damaged")
    (site.folder / f"{HOSTILE}.jsonl").write_text(json.dumps({"prompt": "hello", HOSTILE: HOSTILE}))
    actions = [{"do": "timeout", "text": HOSTILE}, {"do": "command", "line": HOSTILE}]
    wrong = [{"do": "bad_schema", "data": {"count": HOSTILE}}]
    site.scenario(rules=[{"match": "^Answer", "script": actions}, {"match": "^Count", "script": wrong}])
    pool, schema = site.client, {"type": "object", "properties": {"count": {"type": "integer"}}}
    answered = pool.submit(f"Answer {HOSTILE}", key=HOSTILE, metadata={HOSTILE: HOSTILE})
    failed = pool.submit(f"Count {HOSTILE}", schema=schema, max_attempts=1)
    documents = pool.extract(folder, fields="vendor")
    submission = from_file(preparer_of(pool), RowFile(site.folder / f"{HOSTILE}.jsonl"), {})
    rows = pool.batch(Submitter(pool._session).start_batch(submission, BatchOptions()).id)
    for work in (answered, failed, documents, rows):
        work.wait()
    assert "id=planted" in failed.get().error.message
    jobs = [answered.id, failed.id, *(it.job.id for it in documents.results())]
    telling = ["", "/batches", "/jobs", "/failures", f"/batches/{documents.id}", f"/batches/{rows.id}"]
    telling += [*(f"/jobs/{it}" for it in jobs), f"/batches/{HOSTILE}", f"/search?q={HOSTILE[:40]}"]
    telling += [f"/batches/{documents.id}/rows/1", f"/batches/{rows.id}/rows/1"]

    page.set_viewport_size(PHONE)
    for path in (*telling, "/workers", f"/batches/{documents.id}/rows/2", f"/batches/{rows.id}?code={HOSTILE}"):
        policy = page.goto(site.url + path).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert page.locator("#planted, main script").count() == 0, path
        assert path not in telling or "id=planted" in page.locator("main").inner_text(), path
        assert page.locator("header").get_by_text("Simulated").is_visible(), path
        assert not scrolls_sideways(page), path

    page.goto(f"{site.url}/batches/{documents.id}/rows/1")
    assert "<script>alert(1)</script>" in page.locator("#source").inner_text()
    assert page.request.get(f"{site.url}/jobs/{jobs[2]}/pages/1").status == 404  # HTML is never served as a file
    page.goto(f"{site.url}/jobs/{answered.id}")
    assert HOSTILE in page.locator("#answer").inner_text()
    assert re.search(r"run_command.*id=planted.*Denied", page.locator("#timeline").inner_text(), re.S)


def test_another_sites_page_can_neither_act_nor_frame(site, page):
    folder = site.folder / "other-site"
    folder.mkdir()
    form = f'<form method="post" action="{site.url}/pause"><button>Win</button></form>'
    (folder / "index.html").write_text(form)
    (folder / "hidden.html").write_text(f'<meta name="referrer" content="no-referrer">{form}')
    (folder / "framing.html").write_text(f'<iframe src="{site.url}"></iframe><img src="{site.url}/icon.svg">')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    # Another port of the same host is the hard case: SameSite lets the cookie through.
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other:
        threading.Thread(target=other.serve_forever, args=[0.05], daemon=True).start()
        visitor, address = page.context.new_page(), f"http://127.0.0.1:{other.server_port}"
        for name in ("index", "hidden"):
            visitor.goto(f"{address}/{name}.html")
            with visitor.expect_response(f"{site.url}/pause") as reply:
                visitor.click("button")
            assert reply.value.status == 403
            visitor.wait_for_url(f"{site.url}/pause")
        visitor.goto(f"{address}/framing.html")
        assert "Overview" not in visitor.frames[1].content()
        assert visitor.locator("img").evaluate("image => image.naturalWidth") == 0
        visitor.close()
        other.shutdown()
    assert page.request.post(f"{site.url}/pause").status == 403  # the cookie, and no Origin
    page.goto(f"{site.url}/pause")
    assert not site.client.overview().fleet.paused


def test_forms_work_without_the_script(site, browser):
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(site.web.console)
        press(page, "Pause pool", "header")
        expect(page.locator("#message")).to_contain_text("paused")
        page.get_by_role("link", name="Go to the overview").click()
        press(page, "Resume pool", "header")
        expect(page.locator("#message")).to_have_text("Resumed the pool.")


def test_a_wrong_address_gets_a_page_that_says_so(site, page):
    wrong = {"/nothing": 404, "/jobs/j-1": 404, "/batches/b-1": 404, "/jobs?start=-1": 422, "/jobs?state=odd": 422}
    for path, status in wrong.items():
        reply = page.request.get(site.url + path)
        assert (reply.status, 'id="message"' in reply.text()) == (status, True), path


@pytest.mark.long
def test_an_empty_pool_says_what_to_do_and_an_outage_is_shown(fleet, tab):
    web = fleet.serve(AGYPOOL_AGY="/usr/local/bin/agy")
    tab.set_viewport_size(PHONE)
    tab.goto(web.console)
    for path in SECTIONS:
        tab.goto(f"{web.url}/console{path}")
        assert tab.locator(".empty").first.is_visible(), path
        assert "Simulated" not in tab.content()
        assert not scrolls_sideways(tab), path
    fleet.server.kill()
    expect(tab.get_by_role("alert")).to_contain_text(re.compile("Not up to date. Redis"))
    fleet.server.start()
    expect(tab.get_by_role("alert")).to_be_hidden()


@pytest.mark.long
def test_an_api_key_shows_tokens_quota_errors_and_time_gated(fleet, tab):
    fleet.setenv(AGYPOOL_AUTH="api-key", GEMINI_API_KEY="not-a-real-key")
    fleet.script({"do": "quota", "resets_in": 0.1})
    pool = fleet.pool()
    stock_history(pool, 310, gauged=False)
    fleet.worker()
    web, job = fleet.serve(), pool.run("hello")
    tab.goto(web.console)
    figures = rf"no quota gauge.*Tokens used\s*{job.usage.total_tokens:,}\s*Quota errors\s*1\s*Time gated\s*1 h of"
    expect(tab.locator("#quota")).to_contain_text(re.compile(figures, re.S))
    expect(tab.locator("#history")).to_contain_text("Tokens a minute")
    assert tab.locator("#history path.shade-quota").count() == 2


def test_quota_bars_show_the_gauge_and_charts_shade_a_pause(site, page):
    site.scenario(quota={"gemini": {"runs": 1000, "gauge": 0.42}})
    Admin(site.client._session).refresh_quota()
    stock_history(site.client, 310)
    page.goto(site.url)
    expect(page.locator("#quota .window", has_text="Gemini, 5 hours")).to_contain_text("42% left")
    plot, shade = (page.locator(f"#history {it}").first.bounding_box() for it in ("svg", "path.shade-quota"))
    assert shade["width"] / plot["width"] == pytest.approx(60 / 310, abs=0.02)
    assert page.locator("#history path.line").count() >= 2


@pytest.mark.long
def test_no_page_reads_more_when_more_jobs_are_stored_and_paging_misses_none(fleet):
    pool, web, redis = fleet.pool(), fleet.serve(), fleet.server.client

    def fate(index):
        return "DENIED" if index < 8000 and index % 199 == 70 else "TIMEOUT" if index % 4 else "ok"

    def bytes_read(path):
        before = redis.info("stats")["total_net_output_bytes"]
        client.get(path).raise_for_status()
        return redis.info("stats")["total_net_output_bytes"] - before

    def costs(batch_id):
        far_back = pool.job(f"j-{batch_id[2:]}-5000").get()
        cursor = f"{far_back.created_at.timestamp() * 1000:.0f}:{far_back.id}"
        paths = [*SECTIONS[1:], "", f"/jobs?state=failed&start={cursor}", f"/jobs/j-{batch_id[2:]}-9"]
        paths += [f"/batches/{batch_id}{it}" for it in ("", "?row=5000", "?state=failed", "?code=DENIED")]
        paths += [
            f"/batches/{batch_id}/{it}" for it in ("rows/5001", "review?queue=ok&after=5000", "review?queue=spot")
        ]
        return [bytes_read(f"{web.url}/console{path}") for path in paths]

    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as client:
        client.get(web.console)
        first = stock_batch(pool, "small", 8000, fate)
        small = costs(first)
        large = costs(stock_batch(pool, "large", 32_000, fate))
        assert all(after < before * 1.2 + 5000 for before, after in zip(small, large, strict=True)), f"{small} {large}"

        found, query = [], ["?code=DENIED"]
        while query:
            html = client.get(f"{web.url}/console/batches/{first}{query[0].replace('&amp;', '&')}").text
            found += map(int, re.findall(r"/rows/(\d+)", html))
            query = re.findall(r'rel="next" href="([^"]+)"', html)
        assert found == list(range(71, 8001, 199))
