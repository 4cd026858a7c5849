from hypothesis import given, settings
from hypothesis import strategies as st

from agypool.http.openai.stop_sequences import StopSequences


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("abc")), st.text("abc", min_size=1, max_size=3))
def test_a_reply_ends_before_its_stop_however_it_is_cut(pieces, stop):
    stops = StopSequences([stop, ""])
    sent = "".join(map(stops.feed, pieces)) + stops.feed("", last=True)
    assert sent == stops.sent == "".join(pieces).partition(stop)[0]
