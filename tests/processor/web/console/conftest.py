import pytest
from playwright.sync_api import expect, sync_playwright

from flight_recorder_processor.demo.stage import set_stage
from flight_recorder_processor.demo.story import play
from tests.support.environment import require_program

FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    """The demo's log and repository, with its recorder stopped."""
    with set_stage(tmp_path_factory.mktemp("demo").resolve()) as played:
        play(played)
    return played


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"), args=FLAGS)


@pytest.fixture
def sign_in(browser, server):
    """Any complaint from the browser, a breach of the CSP included, fails the test."""
    complaints, contexts = [], []

    def open_page(token, **options):
        contexts.append(browser.new_context(base_url=server.url, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on(
            "console", lambda message: message.type in ("error", "warning") and complaints.append(message)
        )
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.on("request", lambda request: request.url.startswith(server.url) or complaints.append(request))
        page.goto("/")
        page.get_by_label("token").fill(token)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []
