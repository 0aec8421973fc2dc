from hypothesis import given, settings
from hypothesis import strategies as st

from cachelab.reference.cache.memcached import Replies
from cachelab.reference.cache.node import CacheError

_entries = st.lists(st.binary() | st.sampled_from([b"\r\n", b"END", b"VALUE "])).map(b"".join)
_replies = st.one_of(
    _entries.map(lambda it: (b"VALUE k 0 %d\r\n%s\r\nEND" % (len(it), it), it)),
    _entries.map(lambda it: (b"VALUE k\xff 0 %d 7\r\n%s\r\nEND" % (len(it), it), (it, b"7"))),
    st.sampled_from(
        [
            (b"END", None),
            (b"NOT_STORED", "NOT_STORED"),
            *((it, CacheError) for it in (b"ERROR", b"CLIENT_ERROR bad", b"SERVER_ERROR full")),
        ]
    ),
)


@settings(deadline=None, max_examples=50)
@given(st.lists(_replies), st.integers(1, 64))
def test_replies_are_the_same_however_they_are_cut(replies, piece_bytes):
    wire = b"".join(sent + b"\r\n" for sent, _ in replies)
    parser, found = Replies(), []
    for start in range(0, len(wire), piece_bytes):
        parser.feed(wire[start : start + piece_bytes])
        found += iter(parser.gets, ...)
    kinds = [CacheError if isinstance(it, CacheError) else it for it in found]
    assert kinds == [meant for _, meant in replies]
