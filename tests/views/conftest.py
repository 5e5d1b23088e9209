import shutil

import pytest
from playwright.sync_api import sync_playwright

import shieldcast


@pytest.fixture(scope="session")
def floating(tmp_path_factory):
    """The run of a simulated drive that is long enough for advice on uplift and steering."""
    folder = tmp_path_factory.mktemp("floating")
    shieldcast.simulate(folder, rings=100, seed=4)
    return shieldcast.run(folder)


@pytest.fixture(scope="session")
def drive(floating):
    return floating.report.parent


@pytest.fixture(scope="session")
def uplift_study(drive):
    return shieldcast.study_uplift(drive, settings={"bp": {"epochs": 5}}, workers=1)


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
    problems = []

    def page_of(report):
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on(
            "console", lambda message: message.type == "error" and problems.append(message.text)
        )
        page.on(
            "request",
            lambda request: request.url != report.as_uri() and problems.append(request.url),
        )
        page.goto(report.as_uri())
        page.wait_for_function(
            "[...document.querySelectorAll('figure')].every(f => f.querySelector('svg'))"
        )
        return page

    yield page_of
    context.close()
    assert problems == []
