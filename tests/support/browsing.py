"""Steps that the console's browser tests share."""

from tests.support.cli import cli


def make_token(server, owner, role):
    arguments = ("create", f"{owner}-{role}", "--role", role, "--owner", owner, "--data", server.data)
    return cli("token", *arguments, "--json").json["token"]


def click(page, locator):
    with page.expect_navigation() as navigation:
        locator.click()
    assert navigation.value.ok


def ask(page, path, target):
    page.goto(path)
    page.get_by_role("searchbox").fill(target)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def own_links(page):
    return set(page.eval_on_selector_all("main a[href^='/']", "all => all.map(a => a.getAttribute('href'))"))


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
