"""What the database really holds for a service's keys."""

from collections.abc import Sequence

from psycopg2.extensions import cursor as Cursor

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
