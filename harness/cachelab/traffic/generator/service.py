"""The service under test, as one process of the generator reaches it."""

from collections.abc import Iterator

import gevent

from cachelab.spec.tokens import tokens
from cachelab.traffic.call import Call, Source
from cachelab.traffic.generator.database import Database
from cachelab.traffic.generator.gateway import Gateway, HttpGateway
from cachelab.traffic.generator.own_client import ClientGateway, load_client_class
from cachelab.traffic.job import Job
from cachelab.traffic.journal import Journal


class Service:
    """Its instances, its database, and the journal that both write to."""

    def __init__(self, job: Job, process_index: int) -> None:
        writer = f"w{process_index}"
        self.job = job
        self.journal = Journal(job.run_path, process_index)
        self.database = Database(job, self.journal)
        self.tokens: Iterator[str] = tokens(job.namespace, writer, job.workload.value_bytes)
        self.gateways: list[Gateway]
        if job.api.requests:
            self.gateways = [
                HttpGateway(job, instance, self.journal, job.api.requests)
                for instance in job.instances
            ]
        else:
            kind = load_client_class(job, str(job.api.client))
            self.gateways = [
                ClientGateway(job, instance, self.journal, kind, writer)
                for instance in job.instances
            ]
        self.actions = self.gateways[0].actions
        self.written_keys: dict[str, None] = {}
        """Keys created outside the load, in order, for the sweep."""

    def gateways_in(self, region: str) -> list[Gateway]:
        """A region's instances or, if it has none, all of them."""
        return [gateway for gateway in self.gateways if gateway.region == region] or self.gateways

    def near_primary(self, turn: int, key: str | None = None) -> Gateway:
        """The instances in the region of a key's primary, in turn."""
        gateways = self.gateways_in(self.database.region_of(key))
        return gateways[turn % len(gateways)]

    def read(self, gateway: Gateway, key: str, source: Source | None) -> Call:
        """Read and wait."""
        return gateway.ask(Call("read", key, source))

    def create(self, gateway: Gateway, key: str) -> Call:
        """Write a key before the load. It may be tried again, whatever became of the last try."""
        was_tried = key in self.written_keys
        self.written_keys[key] = None
        if was_tried or "insert" not in self.actions:
            call = gateway.ask(Call("write", key, "setup", next(self.tokens)))
            if "insert" not in self.actions or call.outcome == "ok" or call.error:
                return call
        return gateway.ask(Call("insert", key, "setup", next(self.tokens)))

    def drain(self) -> None:
        """Wait for every call in flight, each of which times out by itself, and flush."""
        while self.database.in_flight or any(gateway.in_flight for gateway in self.gateways):
            gevent.sleep(0.002)
        self.journal.flush()
