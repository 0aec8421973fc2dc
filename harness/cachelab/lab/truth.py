"""What the database really holds for a service's keys."""

from collections.abc import Sequence

from psycopg2.extensions import cursor as Cursor

from cachelab.errors import InputError
from cachelab.spec.requests import Api
from cachelab.spec.template import fill
from cachelab.spec.tokens import token_of


def bindable(statement: str, *, key: str = "%(key)s") -> str:
    """One of a service's `sql` statements as psycopg2 takes it, with `key` and `value` to bind."""
    escaped = statement.strip().removesuffix(";").replace("%", "%%")
    # The newline ends a trailing comment.
    return fill(escaped, {"key": key, "value": "%(value)s"}) + "\n"


def read_truth(cursor: Cursor, api: Api, keys: Sequence[str]) -> dict[str, str | None]:
    """Each key's true value, in the form that the history stores, from one snapshot."""
    key = "cachelab_key::integer" if api.keys == "integer" else "cachelab_key"
    cursor.execute(
        f"select cachelab_key, ({bindable(api.sql.truth, key=key)})::text"
        " from unnest(%(keys)s::text[]) as cachelab_key",
        {"keys": list(keys)},
    )
    return {name: token_of(value) for name, value in cursor}


def merge_truth(api: Api, by_shard: Sequence[dict[str, str | None]]) -> dict[str, str | None]:
    """One truth from each shard's. Raises InputError for a key that is not where it should be."""
    homes: dict[str, int] = {}
    for shard, truth in enumerate(by_shard, 1):
        for key in (key for key, value in truth.items() if value is not None):
            if (other := homes.setdefault(key, shard)) != shard:
                raise InputError(
                    f"`sql.truth` finds key {key} on shards {other} and {shard}, so it has no one"
                    " true value: each key must live on one shard"
                )
            if (expected := api.shard_of(key, len(by_shard))) not in (None, shard):
                raise InputError(
                    f"key {key} is on shard {shard}, but `shard_by: {api.shard_by}` puts it on"
                    f" shard {expected}"
                )
    return {key: by_shard[homes.get(key, 1) - 1][key] for key in by_shard[0]}
