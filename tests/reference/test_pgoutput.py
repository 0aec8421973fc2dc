import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cachelab.reference.changes import pgoutput
from cachelab.reference.changes.commit import Commit
from cachelab.reference.changes.pgoutput import Decoder, ProtocolError

UNCHANGED = object()
FEW_KEYS = 3


def begin(xid):
    return b"B" + struct.pack("!QqI", 1, 2, xid)


def commit(end):
    return b"C" + struct.pack("!BQQq", 0, 1, end, 2)


def relation(*columns):
    described = b"".join(b"\1" + name + b"\0" + struct.pack("!Ii", 25, -1) for name in columns)
    return b"R\0\0\0\7public\0links\0d" + struct.pack("!H", len(columns)) + described


def cell(value):
    if isinstance(value, bytes):
        return b"t" + struct.pack("!I", len(value)) + value
    return b"u" if value is UNCHANGED else b"n"


def change(kind, **rows):
    return (kind + b"\0\0\0\7") + b"".join(
        tag.encode() + struct.pack("!H", len(row)) + b"".join(map(cell, row))
        for tag, row in rows.items()
    )


def decode(*messages):
    return list(filter(None, map(Decoder(b"code").feed, messages)))


urls = st.binary() | st.sampled_from([None, UNCHANGED])
rows = st.tuples(urls, st.binary())
shapes = st.sampled_from([(b"I", "N"), (b"U", "N"), (b"U", "KN"), (b"U", "ON"), (b"D", "K")])


@settings(deadline=None, max_examples=50)
@given(
    st.integers(0, 2**32 - 1), st.integers(0, 2**64 - 1), st.lists(st.tuples(shapes, rows, rows))
)
def test_names_every_old_and_new_key_once(xid, end, changes):
    messages, codes = [], set()
    for (kind, tags), *both in changes:
        tagged = dict(zip(tags, both, strict=False))
        messages.append(change(kind, **tagged))
        codes |= {code for _, code in tagged.values()}
    [found] = decode(begin(xid), relation(b"url", b"code"), *messages, commit(end))
    assert (found.position, found.xid, found.flush) == (end, xid, False)
    assert sorted(found.codes) == sorted(codes)


@settings(deadline=None, max_examples=50)
@given(st.lists(st.tuples(shapes, *[st.tuples(st.sampled_from([b"a", b"b"]), urls)] * 2)))
def test_a_key_has_its_last_value_unless_that_is_gone_or_not_in_the_log(changes):
    messages, table = [], {}
    for (kind, tags), old, new in changes:
        tagged = {tag: new if tag == "N" else old for tag in tags}
        messages.append(change(kind, **tagged))
        if tags != "N":
            table.pop(old[0], None)
        if "N" in tags:
            table[new[0]] = new[1]
    feed = Decoder(b"code", b"url").feed
    *_, found = map(feed, [begin(1), relation(b"code", b"url"), *messages, commit(2)])
    assert found.values == {code: url for code, url in table.items() if isinstance(url, bytes)}


@settings(deadline=None)
@given(st.sampled_from(list(b"BCRIUDT?")), st.binary())
def test_garbage_raises_nothing_but_a_protocol_error(kind, rest):
    with suppress(ProtocolError):
        decode(relation(b"code"), bytes([kind]) + b"\0\0\0\7" + rest)


def test_a_cut_off_row_is_refused():
    whole = change(b"I", N=[b"code", b"url"])
    for length in range(6, len(whole)):
        with pytest.raises(ProtocolError):
            decode(relation(b"code", b"url"), whole[:length])


@pytest.mark.parametrize(
    "messages",
    [
        [b"T\0\0\0\1\0\0\0\0\7"],
        [relation(b"renamed"), change(b"I", N=[b"a"])],
        [change(b"D", K=[None])],
        [change(b"I", N=[b"%d" % number]) for number in range(FEW_KEYS + 1)],
    ],
    ids=["truncate", "no key column", "key not in the replica identity", "huge"],
)
def test_changes_that_cannot_be_listed_flush_only_their_own_commit(monkeypatch, messages):
    monkeypatch.setattr(pgoutput, "MAX_KEYS", FEW_KEYS)
    found = decode(begin(5), relation(b"code"), *messages, commit(9), begin(6), commit(10))
    assert found == [Commit(9, 5, (), flush=True), Commit(10, 6, (), flush=False)]
