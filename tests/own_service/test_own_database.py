"""No write goes to a service that uses another database than the lab's."""

from contextlib import closing

import psycopg2
import pytest

from cachelab.testing import InputError, Lab
from tests.own_service.files import BRIEF, SHOP

pytestmark = pytest.mark.servers


def products(lab):
    with closing(psycopg2.connect(lab.database_url)) as connection, connection.cursor() as cursor:
        cursor.execute("select * from products order by id")
        return cursor.fetchall()


def assert_refused(shop, node, **env):
    before = products(shop)
    settings = {f"service.env.{name}": it for name, it in (env | {"ASTRAY_NODE": node}).items()}
    with pytest.raises(InputError, match=f"(?s)^{node}: .*another database.*open for business"):
        shop.run(BRIEF, set=settings)
    assert products(shop) == before


def test_one_instance_on_a_second_postgres_is_refused(shop, tmp_path):
    unmigrated = {"regions.home.apps": 1, "service.migrate": "true"}
    with Lab(SHOP, runtime="process", set=unmigrated, out=tmp_path) as other:
        with pytest.raises(InputError, match="migration made no table"):
            other.run(BRIEF)
        with closing(psycopg2.connect(other.database_url)) as connection, connection:
            connection.cursor().execute("create table products (id text primary key, name text)")
        assert_refused(shop, "home-app-2", OWN_STORE=other.database_url)
        assert products(other) == []


@pytest.mark.parametrize(
    "disguise",
    [{"HABITS": "ping-on-read"}, {"HEALTH_CHECK_S": 0.002}, {"HEALTH_CHECK_S": 0.15}],
    ids=str,
)
def test_a_file_is_refused_though_the_service_pings_the_lab(shop, tmp_path, disguise):
    file = tmp_path / "products.json"
    file.write_text("{}")
    assert_refused(shop, "home-app-1", OWN_STORE=file, **disguise)
    assert file.read_text() == "{}"


@pytest.mark.parametrize("habits", ["whole-table", "view"])
def test_unusual_readers_of_the_lab_are_accepted(shop, habits):
    env = {"service.env.HABITS": habits, "service.env.HEALTH_CHECK_S": 0.02}
    run = shop.run(BRIEF, set=env | {"workload.mix": {"read": 1}, "workload.probes.rate": 0})
    run.assert_passes("reads>=50")
