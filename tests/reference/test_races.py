"""The L1 and the ways of writing, with queries and commits that end when the test says so."""

import asyncio

import pytest

from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.database.links import Write
from cachelab.reference.database.pool import OutcomeUnknownError, UnavailableError
from cachelab.reference.reads.l1 import InProcess
from cachelab.reference.reads.reader import FromDatabase
from cachelab.reference.writes.behind import WriteBehind
from cachelab.reference.writes.places import Places
from cachelab.reference.writes.through import after_commit
from tests.reference.parts import LONG_S, HeldLoad, connect, read_one, store_on
from tests.reference.servers import run, soon

KEEPING = Keeping(LONG_S)


@pytest.mark.parametrize("changed", [[b"k"], None], ids=["the key", "all"])
def test_an_l1_does_not_keep_what_was_read_before_a_change(changed):
    async def scenario():
        load = HeldLoad()
        l1 = InProcess(FromDatabase(load), 10, KEEPING, lambda: True)
        early, early_query = read_one(l1.read), await load.queries.get()
        l1.forget(changed)
        late, late_query = read_one(l1.read), await load.queries.get()
        early_query.set_result(b"old")
        assert await early == b"old"
        late_query.set_result(b"new")
        assert [await late, await read_one(l1.read)] == [b"new", b"new"]

    run(scenario)


def test_an_l1_keeps_no_absence_unless_the_cache_does():
    async def scenario():
        load = HeldLoad()
        l1 = InProcess(FromDatabase(load), 10, Keeping(LONG_S, 0, False), lambda: True)
        for value in (None, b"inserted"):
            reader = read_one(l1.read)
            await soon(lambda it=reader: it.done() or not load.queries.empty())
            load.queries.get_nowait().set_result(value)
            assert await reader == value

    run(scenario)


class HeldSave:
    def __init__(self):
        self.commits = asyncio.Queue()
        self.urls = []

    async def __call__(self, write):
        self.commits.put_nowait(commit := asyncio.Future())
        await commit
        self.urls.append(write.url)


async def places_on(node):
    await node.tried.wait()
    return Places([store_on(node)], 1)


@pytest.mark.servers
@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_overlapping_writes_through_never_leave_the_loser(redis, order):
    async def scenario():
        save = HeldSave()
        write = after_commit(save, await places_on(connect(redis)), KEEPING, LONG_S)
        writes = [
            (asyncio.create_task(write(Write("k", url))), await save.commits.get()) for url in "ab"
        ]
        for task, commit in map(writes.__getitem__, order):
            commit.set_result(None)
            await task
        assert redis.call("GET", "link:k") is None

    run(scenario)


@pytest.mark.servers
@pytest.mark.parametrize(
    ("outcome", "cached"),
    [("commit", b"vnew"), ("dry run", None), ("unknown", None), ("invalidated", None)],
)
def test_a_write_through_is_cached_only_if_it_is_surely_the_last(redis, outcome, cached):
    async def scenario():
        redis.call("SET", "link:k", "vold")
        save = HeldSave()
        write = after_commit(save, await places_on(connect(redis)), KEEPING, LONG_S)
        task = asyncio.create_task(write(Write("k", "new", outcome == "dry run")))
        commit = await save.commits.get()
        if outcome == "invalidated":
            redis.call("DEL", "link:k")
        if outcome == "unknown":
            commit.set_exception(OutcomeUnknownError())
        else:
            commit.set_result(None)
        await asyncio.gather(task, return_exceptions=True)
        assert redis.call("GET", "link:k") == cached

    run(scenario)


@pytest.mark.servers
def test_a_returning_node_does_not_undo_a_write_that_went_past_it(redis):
    async def scenario():
        saved = []

        async def save(write):
            saved.append((write.code, write.url))

        node = connect(redis)
        behind = WriteBehind(save, await places_on(node), KEEPING, 0.3)
        await behind.write(Write("k", "old"))
        redis.call("CLIENT", "KILL", "TYPE", "normal")
        await behind.write(Write("k", "new"))
        await soon(lambda: node.connected)
        await behind.write(Write("later", "x"))
        await soon(lambda: ("later", "x") in saved)
        assert dict(saved)["k"] == "new"

    run(scenario)


@pytest.mark.servers
def test_a_write_behind_that_the_cache_may_have_taken_is_not_called_refused(redis):
    async def scenario():
        async def refuse(write):
            raise UnavailableError

        behind = WriteBehind(refuse, await places_on(connect(redis)), KEEPING, LONG_S)
        redis.call("CLIENT", "KILL", "TYPE", "normal")
        with pytest.raises(OutcomeUnknownError):
            await behind.write(Write("k", "new"))

    run(scenario)
