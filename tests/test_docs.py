import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

import shieldcast
import shieldcast.simulator

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def name(page):
    return page.relative_to(ROOT).as_posix()


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), flags=re.S | re.M)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.S | re.M)


def anchors(page):
    """Return the anchors that a git host gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=name)
def test_a_page_s_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(examples(page)), page.name, "exec"), {})


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_a_page_and_a_heading(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(link, page)] == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", folder]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    return folder


def test_the_reference_has_every_public_function_and_class(site):
    reference = (site / "api.html").read_text("utf-8")
    listed = re.findall(r'<h3 id="[\w.]+\.(\w+)"', reference)
    modules = (shieldcast, shieldcast.simulator)
    public = [each for one in modules for each in one.__all__ if callable(getattr(one, each))]
    assert sorted(listed) == sorted(public)


def test_no_page_or_style_loads_from_a_host(site):
    remote = re.compile(r"""(?:\bsrc=|<link [^>]*href=|url\(|@import )["']?(?:https?:)?//\S+""")
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert [found for file in files for found in remote.findall(file.read_text("utf-8"))] == []


def test_the_site_and_its_search_work_from_a_folder_offline(site):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    requests, troubles = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("requestfailed", troubles.append)
        page.on("pageerror", troubles.append)
        page.goto((site / "index.html").as_uri())
        page.get_by_role("textbox", name="Search").press_sequentially("kriging")
        page.locator(".md-search-result__link[href*='methods.html']").first.click()
        page.wait_for_url("**/methods.html*")
        browser.close()
    assert troubles == []
    assert [url for url in requests if not url.startswith(site.as_uri())] == []
