"""A served pool and a browser's tab on it, for the console's tests and its benchmark."""

from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from support.environment import Environment

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}

expect.set_options(timeout=30_000)


@contextmanager
def served_pool(folder):
    """One pool, worker and server for the tests that can share them."""
    with pytest.MonkeyPatch.context() as patch, closing(Environment(folder, patch)) as environment:
        environment.use_redis()
        environment.setenv(AGYPOOL_TIME_SCALE=0.1)
        environment.worker()
        environment.client, environment.web = environment.pool(), environment.serve()
        environment.url = f"{environment.web.url}/console"
        # The tests that set up a pool of their own must not inherit this one's environment.
        patch.undo()
        yield environment


@contextmanager
def visiting(browser, **options):
    """A browser that has not signed in. Its scripts may raise no error and break no policy."""
    with browser.new_context(timezone_id="Asia/Kathmandu", locale="en-GB", **options) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield page
        assert not faults


def shows_row(page, number):
    """Wait until the review screen has shown this row for long enough to take a decision."""
    page.wait_for_selector(f'#review[data-row="{number}"][data-seen]')


def shows_the_end(page):
    page.wait_for_selector("#review.empty[data-seen]")
