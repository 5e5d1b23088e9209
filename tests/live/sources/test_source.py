import threading
from itertools import islice

from shieldcast.errors import InputError
from shieldcast.live.sources.source import LONGEST_WAIT, Link, back_off


def test_waits_grow_up_to_a_bound():
    waits = list(islice(back_off(), 2000))
    assert waits == sorted(waits)
    assert waits[0] < waits[-1] == LONGEST_WAIT


def test_a_malformed_sample_takes_no_other_with_it(sink):
    store = sink.deliver

    def deliver(samples, bookmark=None):
        if any(sample["ring"] in (2, 5) for sample in samples):
            raise InputError("No.")
        store(samples, bookmark)

    sink.deliver = deliver
    link = Link(sink, threading.Event())
    link.send([{"ring": ring} for ring in range(6)], "end")
    link.report(None)
    assert (sink.column("ring"), sink.mark) == ([0, 1, 3, 4], "end")
    assert sink.troubles == ["A sample was left out. No."]
