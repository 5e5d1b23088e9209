import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser):
    """Opens a report offline, and fails the test if it errs or asks for any other file."""
    context = browser.new_context(offline=True)
    troubles = []

    def page_of(report):
        page = context.new_page()
        page.on("pageerror", troubles.append)
        page.on(
            "console", lambda message: message.type == "error" and troubles.append(message.text)
        )
        page.on(
            "request",
            lambda request: request.url != report.as_uri() and troubles.append(request.url),
        )
        page.goto(report.as_uri())
        page.wait_for_function(
            "[...document.querySelectorAll('figure')].every(f => f.querySelector('svg'))"
        )
        return page

    yield page_of
    context.close()
    assert troubles == []
