import pytest

from shieldcast.views.screens import JournalLine


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"outcome": "failed", "reason": {"en": "Too short.", "zh": "太短。"}}, "Too short."),
        ({"outcome": "rolled back", "version": "v2", "to": "v1"}, "v2 → v1"),
        (
            {
                "outcome": "rejected",
                "version": "v2",
                "skill": None,
                "against": "v1",
                "its_skill": 0.2,
            },
            "v1 had 20.0%",
        ),
    ],
)
def test_a_model_s_outcome_is_put_in_words(body, words):
    event = {"kind": "model", "body": body, "at": "2025-03-01T08:30:00"}
    assert words in JournalLine.of(event | dict.fromkeys(("time", "ring", "model")), "en").text
