import pytest

from cachelab.reference.assembly.app import assemble_app
from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.ring import modulo, ring
from cachelab.reference.cache.slots import ALL_SLOTS, key_slot, parse_claim
from cachelab.reference.changes.commit import Commit
from cachelab.reference.changes.journal import BATCH_COMMITS, Journal
from cachelab.reference.changes.visibility import View
from cachelab.reference.environment import Environment, read_environment
from tests.reference.servers import PASSWORD, environment


def journal_of(count, **options):
    journal = Journal("stream", 0, **options)
    journal.append(Commit(position, 1, [b"%d" % position]) for position in range(1, count + 1))
    return journal


def test_journal_gives_each_node_its_own_later_keys():
    journal = journal_of(3)
    end, changes, flush = journal.after(1, ALL_SLOTS)
    assert (end, list(changes), flush) == (3, [b"2", b"3"], False)
    assert journal.after(0, frozenset([key_slot(b"link:2")])).changes.keys() == {b"2"}
    assert journal.after(7, ALL_SLOTS) == (7, {}, False)


def test_journal_batches_leave_no_gap():
    journal = journal_of(BATCH_COMMITS + 1)
    first = journal.after(0, ALL_SLOTS)
    assert len(first.changes) == first.end == BATCH_COMMITS
    assert journal.after(first.end, ALL_SLOTS).changes.keys() == {b"%d" % journal.head}


def test_a_node_older_than_the_journal_is_flushed():
    journal = journal_of(11, capacity_keys=10)
    assert journal.after(journal.start - 1, ALL_SLOTS).flush
    assert len(journal.after(journal.start, ALL_SLOTS).changes) == 11 - journal.start <= 10


def test_a_redelivered_truncate_does_not_flush_again():
    journal = journal_of(3)
    journal.append([Commit(2, 1, flush=True)])
    assert not journal.after(0, ALL_SLOTS).flush


@pytest.mark.parametrize("next_xid", [1000, 2**32 + 5, 3 * 2**32 - 1])
def test_a_primary_shows_ended_transactions_across_wraparound(next_xid):
    view = View(None, next_xid, frozenset([next_xid - 10]))
    shown = [view.shows(Commit(1, (next_xid + step) % 2**32)) for step in (-11, -10, -1, 0, 4)]
    assert shown == [True, False, True, False, False]


def test_a_claim_has_only_the_nodes_own_slots():
    claim = parse_claim(
        b"a :1@2 myself,master - 0 0 7 connected 0-2 9 [1->-b] [5-<-b]\n"
        b"b 10.0.0.2:3@4,name master - 0 0 8 connected 3-8\n"
        b"c :0@0 master,noaddr - 0 0 0 disconnected\n",
        asked="seed:1",
    )
    assert (claim.address, claim.epoch, claim.peers) == ("seed:1", 7, {"10.0.0.2:3"})
    assert claim.settled_slots() == {0, 2, 9}


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("REGION", "EU", "REGION"),
        ("CACHE_NODES", "", "CACHE_NODES"),
        ("GUTTER_NODES", "no-port", "GUTTER_NODES"),
        ("CACHE_LAYOUT", "memcache", "CACHE_LAYOUT"),
        ("SETTINGS", '{"cache": {"ttl": 5}}', "SETTINGS.cache.ttl"),
    ],
)
def test_a_bad_variable_is_named(monkeypatch, capsys, name, value, named):
    for variable in {**environment("w", "r", ["a:1"]), "PORT": "1", name: value}.items():
        monkeypatch.setenv(*variable)
    with pytest.raises(SystemExit, match="2"):
        read_environment()
    message = capsys.readouterr().err
    assert message.startswith(named)
    assert PASSWORD not in message


@pytest.mark.parametrize(
    ("cache", "named"),
    [
        ({"l1": {"entries": 1}}, "INVALIDATORS"),
        ({"staleness_bound": "1s"}, "INVALIDATORS"),
        ({"reads": "look-through"}, "LOADER"),
        ({"routing": "proxy"}, "PROXY"),
        ({"warm_from": "elsewhere"}, "OTHER_APPS"),
    ],
)
def test_an_app_does_not_start_without_a_process_that_its_design_calls(capsys, cache, named):
    variables = environment("w", "r", ["a:1"], cache=cache)
    with pytest.raises(SystemExit, match="2"):
        assemble_app(Environment(port=1, **{name.lower(): it for name, it in variables.items()}))
    assert capsys.readouterr().err.startswith(named)


def test_jitter_spreads_lives_below_the_ttl():
    lives_s = [Keeping(100, jitter=0.2).put(b"k", b"v").ttl_s for _ in range(1000)]
    assert 80 <= min(lives_s) < 82
    assert 98 < max(lives_s) <= 100


def moves(place, count, removed):
    """The old owner of each of 10,000 keys that moves, and the share of the keys that they are."""
    before, after = place(range(count)), place([it for it in range(count) if it != removed])
    slots = [key_slot(b"link:%d" % number) for number in range(10_000)]
    owners = [before[slot] for slot in slots if before[slot] != after[slot]]
    return set(owners), len(owners) / len(slots)


@pytest.mark.parametrize(("count", "removed"), [(6, 0), (12, 5), (16, 15)])
def test_losing_a_node_moves_only_its_share_of_a_ring_but_most_keys_by_modulo(count, removed):
    owners, share = moves(ring(160), count, removed)
    assert owners == {removed}
    assert share == pytest.approx(1 / count, rel=0.25)
    assert moves(modulo, count, removed)[1] == pytest.approx(1 - 1 / count, abs=0.02)
