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


def test_advice_that_was_journalled_by_0_2_0_is_still_shown():
    sentence = {"en": "Set group 1 to 120 bar.", "zh": "1 区调至 120 bar。"}
    steering = {"sentence": sentence, "groups": [{"group": 1, "now": 110, "advised": 120}]}
    body = {"number": 1, "uplift": None, "steering": steering, "remarks": [], "withheld": None}
    event = {"kind": "advice", "body": body, "at": "2025-03-01T08:30:00"}
    line = JournalLine.of(event | dict.fromkeys(("time", "ring", "model")), "zh")
    assert line.text == sentence["zh"]
