import pytest

import shieldcast


@pytest.fixture(scope="session")
def floating(tmp_path_factory, configure):
    """The run of a simulated drive that is long enough for advice on uplift and steering."""
    folder = tmp_path_factory.mktemp("floating")
    shieldcast.simulate(folder, rings=100, seed=4)
    configure(folder, "forecast", horizon=2)
    return shieldcast.run(folder)


@pytest.fixture(scope="session")
def drive(floating):
    return floating.report.parent


@pytest.fixture(scope="session")
def uplift_study(drive, running_worker):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shieldcast.tasks.WorkerPool", running_worker)
        return shieldcast.study_uplift(drive, settings={"bp": {"epochs": 5}}, workers=1)


@pytest.fixture(scope="session")
def attitude_explanation(study):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("shieldcast.attitude.explanation.FORECASTS", 4)
        return shieldcast.explain_attitude(study.folder.parent)


@pytest.fixture(scope="module")
def offline(browser):
    """One page with no network, and a list of its errors and of its requests for other files."""
    page, problems = browser.new_page(offline=True), []
    page.set_default_timeout(90_000)
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda asked: asked.is_navigation_request() or problems.append(asked.url))
    return page, problems


@pytest.fixture
def visit(offline):
    """Open a report offline, and fail the test if it errs or asks for any other file."""
    page, problems = offline
    problems.clear()

    def page_of(report):
        page.emulate_media(media="screen")
        page.set_viewport_size({"width": 1280, "height": 720})
        page.goto(report.as_uri())
        page.wait_for_function(
            "[...document.querySelectorAll('figure')].every(f => f.querySelector('svg'))"
        )
        assert [frame.url for frame in page.frames] == [report.as_uri()]
        return page

    yield page_of
    assert problems == []
