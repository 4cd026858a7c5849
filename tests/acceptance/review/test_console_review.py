"""In a real browser, a person settles doubtful rows from the keyboard."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.console import DESK, served_pool, shows_row, shows_the_end, visiting
from support.documents import FIELDS, invoice, invoices, pdf, put, read_csv, rule
from support.environment import until

IS_IN_VIEW = """mark => {
  const [box, frame] = [mark, mark.closest(".viewer")].map((each) => each.getBoundingClientRect());
  return box.width > 0 && box.left >= frame.left && box.right <= frame.right
    && box.top >= frame.top && box.bottom <= frame.bottom;
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with served_pool(tmp_path_factory.mktemp("review")) as environment:
        yield environment


@pytest.fixture
def page(site, browser):
    with visiting(browser, viewport=DESK) as page:
        page.goto(site.web.console)
        yield page


def answers(match, **data):
    return rule(match, {"do": "answer", "data": data})


def review(site, page, batch, row=1):
    batch.wait()
    page.goto(f"{site.url}/batches/{batch.id}/review")
    shows_row(page, row)
    return batch


def doubtful(site, *numbers):
    """A batch whose rows all fail a check. Decisions follow a document, so each test has its own numbers."""
    site.scenario()
    return site.client.extract(invoices(site.folder / str(numbers[0]), numbers), fields=FIELDS, check="total < 0")


def decided(batch, name="total"):
    return [(result.reviewed, result.value[name]) for result in batch.results()]


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def field(page, name):
    return page.locator(f'[data-field="{name}"]')


def test_the_keyboard_alone_settles_a_batch_and_its_output_keeps_that_after_a_rename(local, browser):
    folder, out = invoices(local.folder / "in", range(11, 17)), local.folder / "out.csv"
    local.scenario(rules=[answers(f"INV-{it}", number=f"INV-{it}", total=99.5) for it in (12, 14, 15)])
    local.cli("extract", folder, "--fields", FIELDS, "-o", out)
    with visiting(browser) as page:
        page.goto((web := local.serve()).console)
        page.goto(f"{web.url}/console/batches/{next(local.pool().batches()).id}")
        keys(page, "r")
        for row, typed in ((2, "12.50"), (4, ""), (5, "-15.5")):
            shows_row(page, row)
            page.keyboard.type(f"{typed}\n")
        expect(page.locator("main")).to_contain_text("Nothing is left to review")

    def totals():
        return {row["number"]: (row["total"], row["_status"]) for row in read_csv(out)}

    wanted = {f"INV-{it}": (f"{it}.5", "ok") for it in range(11, 17)} | {
        "INV-14": ("99.5", "ok"),
        "INV-15": ("-15.5", "ok"),
    }
    until(lambda: totals() == wanted)
    for path in list(folder.iterdir()):
        path.rename(folder / f"renamed-{100 - int(path.stem)}.pdf")
    local.cli("extract", folder, "--fields", FIELDS, "-o", out)
    assert (totals(), Path(read_csv(out)[0]["_file"]).name, len(local.launches())) == (wanted, "renamed-84.pdf", 6)


def test_a_row_opens_zoomed_at_its_doubt_and_the_mark_follows_the_field(site, page):
    site.scenario()
    filler = ["A line of the terms"] * 40
    path = put(site.folder / "long.pdf", pdf([["Number: INV-7"], filler, [*filler, "Total: 7.50"]]))
    review(site, page, site.client.extract(path, fields=FIELDS, pages=2, merge=True, check="total < 0"))
    mark, picture = page.locator("rect.current"), page.locator(".sheet img")
    expect(field(page, "total").locator(".reason")).to_contain_text("total < 0")
    expect(page.locator("#source")).to_contain_text("page 3 of 3")
    assert picture.get_attribute("src").endswith("-1-2/pages/1")  # the first page of the second part
    assert picture.bounding_box()["width"] > 1.3 * page.locator(".viewer").bounding_box()["width"]
    assert (mark.get_attribute("data-page"), mark.evaluate(IS_IN_VIEW)) == ("3", True)

    keys(page, "ArrowUp")
    expect(page.locator("#source")).to_contain_text("page 1 of 3")
    until(lambda: mark.evaluate(IS_IN_VIEW))
    assert (mark.get_attribute("data-page"), picture.get_attribute("src")[-10:]) == ("1", "-1/pages/1")
    keys(page, "]")
    expect(page.locator("#source")).to_contain_text("page 2 of 3")
    expect(mark).to_be_hidden()


def test_a_misread_figure_opens_at_the_one_like_it_and_escape_undoes_a_refused_value(site, page):
    site.scenario(rules=[answers("Brutto", total=529.78)])
    path = put(site.folder / "de.txt", "Netto 473,00\nBrutto 529,87\n")
    review(site, page, site.client.extract(path, fields="total float"))
    expect(page.locator("mark.current")).to_have_text("529,87")
    total = page.get_by_label("total", exact=True)
    total.fill("5x")
    page.wait_for_selector("#review[data-seen]")
    page.keyboard.press("Enter")
    expect(page.locator(".field.refused")).to_be_visible()
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(total).to_have_value("529.78")


def test_a_value_that_is_not_in_a_long_text_opens_at_its_label(site, page):
    site.scenario(rules=[answers("Acme", vendor="Acme", total=12.5)])
    path = put(site.folder / "long.txt", "😀 Vendor: Acme\n" + "Some words that go on.\n" * 3000 + "Total: 77.50\n")
    review(site, page, site.client.extract(path, fields="vendor, total float"))
    mark = page.locator("mark.current")
    expect(mark).to_have_text("Total")
    until(lambda: mark.evaluate(IS_IN_VIEW))
    assert page.locator(".viewer").text_content() == path.read_text()
    keys(page, "k")
    expect(mark).to_have_text("Acme")


def test_a_held_or_doubled_key_decides_one_row_and_undo_goes_back_through_the_decisions(site, page):
    batch = review(site, page, doubtful(site, 21, 22, 23))
    page.keyboard.down("Enter")
    shows_row(page, 2)
    page.keyboard.down("Enter")  # a repeat
    page.keyboard.up("Enter")
    # From inside the page, so that a busy machine cannot stretch the time between the two presses.
    page.evaluate("""() => new MutationObserver((_, observer) => {
      if (!document.querySelector('#review[data-row="3"]:not([aria-busy])')) return;
      observer.disconnect();
      document.activeElement.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true }));
    }).observe(document.body, { subtree: true, attributes: true })""")
    page.keyboard.type("5\n")
    shows_row(page, 3)
    assert decided(batch) == [("accepted", 21.5), ("corrected", 5), (None, 23.5)]

    keys(page, "p")
    shows_row(page, 2)
    expect(field(page, "total")).to_contain_text("The model gave 22.5")
    keys(page, "u")
    expect(page.locator(".toolbar .pill")).to_have_text("review")
    shows_row(page, 2)
    keys(page, "u")
    shows_row(page, 1)
    assert decided(batch) == [(None, 21.5), (None, 22.5), (None, 23.5)]


def test_a_wrong_value_is_refused_and_a_second_reviewer_overwrites_nothing_unseen(site, page):
    batch = review(site, page, doubtful(site, 31))
    page.keyboard.type("3x\n")
    expect(field(page, "total").locator(".reason.bad")).to_contain_text("'3x'")
    page.keyboard.type("13.5")
    batch.decide([{"row": 1, "values": {"number": "THEIRS", "total": 1}}])
    expect(page.locator("#changed")).to_be_visible()
    expect(page.get_by_label("total", exact=True)).to_have_value("13.5")

    keys(page, "Enter")
    expect(page.locator("#answer")).to_contain_text("has changed since you saw it")
    expect(field(page, "total")).to_contain_text("Stored: 1")
    assert decided(batch) == [("corrected", 1)]
    shows_row(page, 1)
    keys(page, "Enter")
    shows_the_end(page)
    assert next(batch.results()).value == {"number": "THEIRS", "total": 13.5}


def test_a_lists_lines_are_corrected_removed_and_added(site, page):
    lines = [("Nuts", 4), ("Made up", 2), ("Bolts", 71)]
    site.scenario(rules=[answers("INV-41", items=[{"name": name, "qty": qty} for name, qty in lines])])
    path = put(site.folder / "list.pdf", invoice(41, "Item: Nuts | 4", "Item: Washers | 2", "Item: Bolts | 17"))
    batch = review(site, page, site.client.extract(path, fields="items [name, qty int]"))
    expect(page.locator(".cell.current input")).to_have_value("71")
    assert page.locator("rect.current").evaluate(IS_IN_VIEW)
    page.keyboard.type("17")
    keys(page, "ArrowUp", "x", "ArrowUp", "i")
    page.keyboard.type("Washers")
    keys(page, "Tab", "2", "Enter")
    shows_the_end(page)
    items = [{"name": "Nuts", "qty": 4}, {"name": "Washers", "qty": 2}, {"name": "Bolts", "qty": 17}]
    assert decided(batch, "items") == [("corrected", items)]


def test_reading_again_takes_a_second_key_and_the_queue_passes_over_that_row(site, page):
    batch = review(site, page, doubtful(site, 51, 52))
    site.script("hang", repeat=True)
    keys(page, "r", "Escape", "r")
    shows_row(page, 1)
    assert batch.get().total == 2
    keys(page, "Enter")
    shows_row(page, 2)
    expect(page.locator("#tally")).to_contain_text("1 to review · 1 being read again")
    assert [job.tier for job in site.client.jobs(batch=batch.id)][1] == "pro-3.1-hi"
    assert page.request.get(f"{site.url}/batches/{batch.id}/review").url.endswith("/rows/2?queue=review")
    batch.cancel()


def test_records_have_their_own_rows_and_pages(site, page):
    site.scenario()
    for first in (61, 63):
        put(
            site.folder / f"records/{first}.pdf",
            pdf([[f"Number: INV-{it}", f"Total: {it}.50"] for it in (first, first + 1)]),
        )
    batch = site.client.extract(site.folder / "records", fields=FIELDS, each="invoice", check="total < 64")
    review(site, page, batch, 100_002)
    expect(page.locator(".toolbar")).to_contain_text("row 2.2, page 2")
    expect(page.locator("#source")).to_contain_text("page 2 of 2")
    keys(page, "Enter")
    shows_the_end(page)
    keys(page, "b")
    expect(page.locator('[data-label="Row"]')).to_have_text(["1.1", "1.2", "2.1", "2.2"])
    expect(page.locator("td .pill")).to_have_text(["ok", "ok", "ok", "accepted"])


def test_a_spot_check_deals_each_ok_row_once_and_estimates_the_error_rate(site, page):
    site.scenario()
    batch = site.client.submit_many(["Spot one", "Spot two", "Spot three"])
    batch.wait()
    page.goto(f"{site.url}/batches/{batch.id}")
    keys(page, "c")
    dealt = []
    for _ in range(3):
        others = "".join(f':not([data-row="{row}"])' for row in dealt)
        dealt.append(page.wait_for_selector(f"#review[data-seen]{others}").get_attribute("data-row"))
        if len(dealt) == 2:
            keys(page, "e", "ControlOrMeta+a")
            page.keyboard.type("Two\nlines")
        keys(page, "Control+Enter" if len(dealt) == 2 else "Enter")
    expect(page.locator("#tally")).to_contain_text("1 of 3 wrong: 33.3% (95% interval 6.1% to 79.2%)")
    assert sorted(dealt) == ["1", "2", "3"]
    assert [it.value for it in batch.results() if it.reviewed == "corrected"] == ["Two\nlines"]


def test_rows_are_settled_without_the_script_and_a_failed_one_takes_typed_values(site, browser):
    folder = invoices(site.folder / "plain", [71, 72])
    site.scenario(rules=[rule("INV-72", "content_filter", repeat=True)])
    batch = site.client.extract(folder, fields=FIELDS, check="total < 0")
    batch.wait()
    with visiting(browser, java_script_enabled=False) as page:
        page.goto(site.web.console)
        page.goto(f"{site.url}/batches/{batch.id}/review")
        expect(page.locator("rect.current")).to_be_visible()
        page.get_by_role("button", name="Accept").click()
        expect(page.locator("#last")).to_contain_text("Row 1 is accepted")
        page.get_by_role("button", name="Undo").click()
        page.goto(f"{site.url}/batches/{batch.id}/review?queue=failed")
        expect(page.locator("#answer")).to_contain_text("CONTENT_BLOCKED")
        page.get_by_label("total", exact=True).fill("72.5")
        page.get_by_role("button", name="Save", exact=True).click()
        expect(page.locator("#last")).to_contain_text("Row 2 is corrected")
        assert page.request.post(f"{site.url}/batches/{batch.id}/rows/1").status == 403  # the cookie, and no Origin
    assert decided(batch) == [(None, 71.5), ("corrected", 72.5)]
