"""Designs whose wiring is the lab's work: the image, the workers, and the links between them."""

import pytest

from tests.labs import Shortener, eventually, fault, inject, running_lab

pytestmark = pytest.mark.servers


def change(writer, reader, value):
    writer.put("k", value)
    reader.cache("k", value)


@pytest.mark.usefixtures("docker_engine")
def test_a_cache_service_behind_twemproxy_on_docker():
    design = ("cache.primaries=2", "cache.routing=proxy", "cache.reads=look-through")
    with running_lab("docker", "memcached", *design) as lab:
        app = Shortener(lab, "virginia")
        for value in ("one", "two"):
            change(app, app, value)
        inject(lab, "kill", node="virginia-proxy")
        eventually(lambda: (app.get("k"), app.tier("k")) == ("two", "gutter"))
        inject(lab, "kill", node="virginia-loader")
        assert (app.get("k"), app.tier("k")) == ("two", "database")


def test_two_regions_share_a_replicated_cache_through_its_failover():
    design = ("cache={layout: replicated, shared: true}", "wan.latency=2ms")
    with running_lab("process", "two-caches", *design) as lab:
        near, far = Shortener(lab, "virginia"), Shortener(lab, "frankfurt")
        change(near, far, "one")
        with fault(lab, "kill-primary"):
            change(far, near, "two")
        change(near, far, "three")
