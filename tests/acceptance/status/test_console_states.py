"""In a real browser, the console shows each state as it is, and its buttons do what they say, once."""

import json
import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from support.environment import until
from support.faults import waits

pytestmark = pytest.mark.long
PATIENCE = {"timeout": 15_000}

CONTRAST = """pill => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (...layers) => {
    for (const colour of layers) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  return ["running", "succeeded", "failed", "waiting", "cancelled"].map((state) => {
    pill.className = `pill ${state}`;
    const { color, backgroundColor } = getComputedStyle(pill);
    const ink = luminance(color);
    const ground = luminance(getComputedStyle(document.body).backgroundColor, backgroundColor);
    return Math.max(ink, ground) / Math.min(ink, ground);
  });
}"""


@pytest.fixture
def page(fleet, browser):
    web = fleet.serve()
    with browser.new_context(base_url=web.url) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(web.console)
        yield page
        assert not faults


def button(page, label):
    return page.get_by_role("button", name=label, exact=True)


def says(page, where, words):
    expect(page.locator(where)).to_contain_text(words, **PATIENCE)


def prompts(count):
    return [f"Job {number}" for number in range(count)]


def test_a_double_click_acts_once(fleet, page):
    pool, posts = fleet.pool(), []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url.rsplit("/")[-1]))
    box = button(page, "Pause pool").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    for count in (1, 2):
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect(button(page, "Resume pool")).to_be_enabled(**PATIENCE)
    with page.expect_response(page.url):  # the next refresh comes after any request of the second click
        pass
    assert (posts, pool.limit().paused) == (["pause"], True)


def test_the_focus_stays_on_a_button_and_resume_says_what_still_holds_the_work(fleet, page):
    page.goto(f"/console/batches/{fleet.pool().submit_many(prompts(2)).id}")
    button(page, "Pause").press("Enter")
    expect(button(page, "Resume")).to_be_focused()
    expect(button(page, "Resume")).to_be_enabled()
    page.keyboard.press("Enter")
    says(page, "#said", "Resumed the batch. Still held: No workers.")
    expect(button(page, "Pause")).to_be_focused()


def test_a_dead_workers_batch_waits_and_once_cancelled_is_not_done(fleet, page):
    fleet.scenario(rules=[{"match": "Job", "script": ["hang"]}])
    worker, batch = fleet.worker(AGYPOOL_LEASE="4s"), fleet.pool().submit_many(["quick", *prompts(5)])
    page.goto(f"/console/batches/{batch.id}")
    says(page, "main", re.compile("Ends about.*4.running", re.S))
    worker.kill()
    says(page, "main", re.compile("No workers: no finish time.*5.waiting", re.S))
    assert "running" not in page.locator("main").inner_text().replace("No worker is running", "")
    button(page, "Cancel").click()
    says(page, "main", re.compile(r"cancelled.*\b1 of 6 done", re.S))


def test_a_full_redis_is_named(fleet, page):
    pool = fleet.pool()
    fleet.worker()
    pool.pause()
    batch = pool.submit_many(prompts(2))
    fleet.server.client.config_set("maxmemory", 1)
    pool.resume()
    waits(batch, "redis_full")
    page.goto("/console")
    says(page, "#batches", "Redis is full: no finish time")
    says(page, "[data-cause=redis_full]", "Raise its maxmemory")


def test_a_spent_budget_is_changed_only_by_a_new_total_or_none(fleet, page):
    fleet.worker("--slots", 1)
    batch = fleet.pool().submit_many(prompts(6), max_tokens=1)
    used = batch.wait().usage.total_tokens
    page.goto(f"/console/batches/{batch.id}")
    expect(button(page, "Resume")).to_have_count(0)
    page.get_by_label("New total of tokens").fill(str(used + 1))
    button(page, "Resume with this total").click()
    until(lambda: (it := batch.get()).max_tokens == used + 1 and it.usage.total_tokens > used and it.is_finished)
    assert batch.get().paused == "budget"
    button(page, "Resume with no budget").click()
    says(page, "main", "6 of 6 done")


def test_retry_says_that_the_pause_stays(fleet, page):
    fleet.scenario(rules=[{"match": "silent", "script": ["empty"]}, {"match": "Job", "script": ["hang"]}])
    fleet.worker()
    batch = fleet.pool().submit_many(["silent", *prompts(1)], max_attempts=1)
    until(lambda: batch.get().errors)
    batch.pause()
    page.goto(f"/console/batches/{batch.id}")
    button(page, "Retry failed").click()
    says(page, "#said", "Queued 1 job again. Still held: Batch paused.")
    assert batch.get().paused == "operator"


def test_a_batch_that_is_being_submitted_has_no_rows_and_cancel_removes_it(fleet, page):
    pool = fleet.pool()
    batch = pool.submit_many(prompts(2))
    fleet.server.client.hset(f"agypool:batch:{batch.id}", mapping={"draft": "storing", "total": 900})
    assert page.goto(f"/console/jobs/j-{batch.id[2:]}-1").ok
    page.goto(f"/console/batches/{batch.id}")
    says(page, "[data-cause=submitting]", "2 of its 900 jobs")
    assert page.locator("main button").all_inner_texts() == ["Cancel"]
    assert not page.locator("#rows").count()
    button(page, "Cancel").click()
    says(page, "main", "has been removed")
    assert list(pool.batches()) == []


def test_charts_draw_work_as_wide_as_it_lasted_and_each_line_in_its_own_colour(fleet, page):
    now = fleet.pool().limit().at
    left = {f"login|{group}|{window}": 0.5 for group in ("gemini", "argon", "3p") for window in ("5h", "weekly")}
    rest = {"failed": 0, "tokens": 0, "running": 0, "paused": False, "gates": [], "remaining": left}
    for minute in range(6):
        at = now - timedelta(hours=47, minutes=-minute)
        fleet.server.client.rpush("agypool:history", json.dumps({"at": at.isoformat(), "succeeded": minute * 9} | rest))
    fleet.worker()
    until(lambda: fleet.pool().quota().gauges)
    page.goto("/console?hours=48")
    hours = page.locator("#history path.succeeded").evaluate("bars => bars.getBBox().width") / 1000 * 47
    assert 0 < hours < 0.25
    colours = page.locator("#history path.line").evaluate_all("all => all.map(it => getComputedStyle(it).stroke)")
    assert len(set(colours)) == len(colours) == 6


def test_long_names_keep_their_end(fleet, page):
    folder = fleet.folder / ("supplier-invoices-" * 6) / "2026-march"
    folder.mkdir(parents=True)
    (folder / f"{'scan-' * 30}0042.txt").write_text("Vendor: Acme")
    batch = fleet.pool().extract(folder, fields="vendor")
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto("/console")
    assert page.locator("#batches .name").evaluate("name => name.scrollWidth <= name.clientWidth")
    for path in (f"/console/batches/{batch.id}", "/console/jobs"):
        page.goto(path)
        says(page, "table", "0042.txt")


def test_pills_can_be_read_in_both_themes(fleet, page):
    page.goto(f"/console/batches/{fleet.pool().submit_many(prompts(1)).id}")
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        assert min(page.locator(".pill").first.evaluate(CONTRAST)) >= 4.5, theme


def test_a_simulated_pools_pages_quote_its_own_commands(local, browser):
    local.setenv(AGYPOOL_AGY=None, AGYPOOL_AUTH=None)
    pool = local.pool(simulate=True)
    pool.pause()
    batch = pool.submit_many(prompts(1)).pause()
    web = local.serve("--simulate", AGYPOOL_TOKEN="a-token-for-this-test-alone")
    with browser.new_context(base_url=web.url) as context:
        page = context.new_page()
        page.goto(web.console)
        page.goto(f"/console/batches/{batch.id}")
        commands = page.locator("code").all_inner_texts()
    assert f"agypool resume {batch.id} --simulate" in commands
    assert all(command.endswith(" --simulate") for command in commands)
