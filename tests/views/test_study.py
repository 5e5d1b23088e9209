import shieldcast
from shieldcast.views.text import describe


def test_the_study_s_report_draws_and_marks_what_saw_the_future(study, visit):
    page = visit(study.folder / "report.html")
    for section in page.locator("section", has=page.locator("h2", has_text="Table")).all():
        assert section.locator(".future").inner_text() == "As published: sees the future"
        assert "persistence" in section.inner_text()
    assert page.evaluate(
        "[...document.querySelectorAll('section')].every(s => s.scrollWidth <= s.clientWidth)"
    )
    assert "undertrained" in page.locator("body").inner_text()
    assert page.locator("figure").count() == 3 + 2 * 12 + 3 * 3 + 2
    assert "sees the future" in "\n".join(describe(study))


def test_the_explanation_s_page_leads_with_its_sentence(study, visit):
    explanation = shieldcast.explain_attitude(study.folder.parent)
    page = visit(explanation.report)
    assert page.locator("section p").first.inner_text() == explanation.sentence
    assert page.locator("figure").count() == 4
