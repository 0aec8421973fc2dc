"""Creates the schema on the primary: `python -m cachelab.reference.migrate`. Safe to repeat."""

import os
import sys
from contextlib import closing

import psycopg2

PUBLICATION = "link_changes"

_SCHEMA = f"""
create table if not exists links (code text primary key, url text not null);

create table if not exists cache_streams (
    region text primary key,
    slot text not null,
    database_started text not null,
    created_xid xid8 not null
);

do $$ begin
    create publication {PUBLICATION} for table links;
exception when duplicate_object then null;
end $$;
"""


def migrate(url: str) -> None:
    with closing(psycopg2.connect(url, connect_timeout=30)) as connection, connection:
        connection.cursor().execute(_SCHEMA)


if __name__ == "__main__":
    try:
        migrate(os.environ.get("DATABASE_WRITE_URL") or sys.exit("DATABASE_WRITE_URL is not set"))
    except psycopg2.Error as error:
        sys.exit(f"cannot migrate: {error}")
