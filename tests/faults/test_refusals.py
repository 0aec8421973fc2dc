"""What is refused before a lab starts, and what is reported instead of crashing."""

import socket

import pytest
from pymemcache import Client

from cachelab.errors import InputError, LabError
from cachelab.faults import catalogue
from cachelab.faults.server_errors import as_lab_errors
from cachelab.spec.faults import CATALOGUE
from tests.labs import topology
from tests.own_service.files import SHOP


@pytest.mark.parametrize("do", ["add-node", "expire-key"])
def test_a_region_with_no_cache_of_its_own_is_refused(do):
    shared = topology(SHOP, "cache.shared=true", "regions={home: {}, away: {}}")
    with pytest.raises(InputError, match="away has no cache: it shares that of home"):
        catalogue.check(shared, CATALOGUE[do](region="away"))


def test_a_memcached_that_does_not_listen_is_no_crash():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(LabError, match="a server failed in mid-fault"), as_lab_errors():
            Client(deaf.getsockname(), connect_timeout=1).flush_all()
