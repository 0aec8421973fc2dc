"""The service under test: its app, workers and migration, and the addresses that they get."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import closing
from http.client import HTTPConnection, HTTPException

from cachelab.errors import InputError
from cachelab.lab.nodes import postgres, redis
from cachelab.lab.plan import MIGRATION, Node, link_name
from cachelab.lab.runtimes.base import Launch
from cachelab.lab.state import LabState
from cachelab.spec.suggest import suggestion
from cachelab.spec.template import fill, placeholders
from cachelab.spec.topology import SHARED_LINKS_REASON

SERVICE_IMAGE = "app"
"""The key in `LabState.images` of the app's image. No worker may have this name."""
_OF_ONE_SHARD = re.compile(r"shard|db\.(write|read)\.(url|host|port)")


def launch(state: LabState, name: str, python: str) -> Launch:
    """How to start an app or a worker."""
    return _launch(state, state.plan.nodes[name], python)


def _launch(state: LabState, node: Node, python: str) -> Launch:
    name, service = node.name, state.topology.service
    worker = service.workers.get(node.role)
    values = variables(state, node, python)
    listen_port = int(values["listen.port"])
    env = service.env | (worker.env if worker else {})
    return Launch(
        name=name,
        image=node.role if worker and worker.image else SERVICE_IMAGE,
        command=[_fill(word, values) for word in (worker or service).command or []],
        env=_inherited(service.inherit) | {key: _fill(text, values) for key, text in env.items()},
        ports={listen_port: state.ports[name]},
        directory=service.directory,
    )


def launch_migration(state: LabState, shard: int, python: str) -> Launch:
    """The migration runs as the first app would, if that had only one shard."""
    app = state.plan.having("app")[0]._replace(db_shard=shard)
    values = variables(state, app, python)
    command = [_fill(word, values) for word in state.topology.service.migrate or []]
    return _launch(state, app, python)._replace(name=MIGRATION, command=command, ports={})


def check_templates(state: LabState) -> None:
    """Refuse an unknown placeholder or a missing variable before anything starts."""
    launch_migration(state, shard=1, python="")
    for node in state.plan.services:
        launch(state, node.name, python="")


def variables(state: LabState, node: Node, python: str) -> dict[str, str]:
    """The placeholders of one node's command and environment. Every address is a link."""
    listen = state.listen_address(node.name)
    fixed_port = state.topology.service.port if state.hosts and node.role == "app" else None
    values = {
        "python": python,
        "node": node.name,
        "region": node.region,
        "listen.host": listen.host,
        "listen.port": str(fixed_port or listen.port),
        "settings": json.dumps(state.topology.reference_settings()),
        "db.name": postgres.SERVICE_DATABASE,
        "db.user": postgres.SERVICE_USER,
        "db.password": state.password,
        "cache.password": state.password,
    }
    for more in (_database_variables, _cache_variables, _call_variables):
        values |= more(state, node)
    return values


def _database_variables(state: LabState, node: Node) -> dict[str, str]:
    values = {}
    for use in ("write", "read"):
        links = [
            link
            for link in state.plan.links.values()
            if (link.caller, link.kind) == (node.name, f"db-{use}")
            and node.db_shard in (None, link.db_shard)
        ]
        addresses = [state.lab_address(link.name) for link in links]
        urls = [postgres.url(state, address, postgres.SERVICE_USER) for address in addresses]
        values[f"db.{use}.urls"] = ",".join(urls)
        if len(links) == 1:
            values["shard"] = str(links[0].db_shard)
            values[f"db.{use}.url"] = urls[0]
            values[f"db.{use}.host"] = addresses[0].host
            values[f"db.{use}.port"] = str(addresses[0].port)
    return values


def _call_variables(state: LabState, node: Node) -> dict[str, str]:
    def address(callee: Node) -> str:
        link = link_name(node, callee)
        return str(state.lab_address(link)) if link in state.plan.links else ""

    names = [f"workers.{role}" for role in state.topology.service.workers]
    values = {name: ",".join(map(address, state.plan.callees(node, name))) for name in names}
    elsewhere = state.plan.callees(node, "apps.elsewhere")
    return values | {"apps.elsewhere": ",".join(f"{it.region}={address(it)}" for it in elsewhere)}


def _cache_variables(state: LabState, node: Node) -> dict[str, str]:
    plan = state.plan

    def addresses(links: Iterable[str]) -> str:
        return ",".join(str(state.lab_address(link)) for link in links)

    def client_links(role: str, spare: bool = False) -> list[str]:
        nodes = plan.having(role, region=node.region)
        return [f"{it.name}.client" for it in nodes if it.spare == spare]

    def describe(prefix: str, link: str) -> dict[str, str]:
        address = state.lab_address(link)
        is_redis = plan.cache.engine == "redis"
        url = f"redis://:{state.password}@{address}/0" if is_redis else f"memcached://{address}"
        return {
            f"{prefix}.url": url,
            f"{prefix}.host": address.host,
            f"{prefix}.port": str(address.port),
        }

    own_links = [link for link in plan.links.values() if link.caller == node.name]
    gutters = plan.having("gutter", region=node.region)
    values = {
        "cache.layout": plan.cache.layout,
        "cache.spare": addresses(client_links("cache", spare=True)),
        "gutter.nodes": addresses(link_name(node, gutter) for gutter in gutters),
    }
    if plan.cache.layout == "sentinel":
        sentinels = addresses(client_links("sentinel"))
        return values | {"cache.sentinels": sentinels, "cache.name": redis.SENTINEL_SERVICE}
    by_region = {link.cache_region: link.name for link in own_links if link.cache_region}
    for region, link in by_region.items():
        values |= describe(f"cache.{region}", link)
    if by_region:
        values["cache.all_urls"] = ",".join(values[f"cache.{region}.url"] for region in by_region)
        nearest = [by_region.get(node.region) or by_region[plan.cache_regions[0]]]
    else:
        nearest = client_links("cache")
    return values | describe("cache", nearest[0]) | {"cache.nodes": addresses(nearest)}


def readiness_problem(state: LabState, name: str) -> str | None:
    """Why a node is not ready, or None if it is."""
    service = state.topology.service
    path = service.workers.get(state.plan.nodes[name].role, service).ready
    if path is None:
        return None
    with closing(HTTPConnection(*state.host_address(name), timeout=2)) as connection:
        try:
            connection.request("GET", path)
            reply = connection.getresponse()
            body = reply.read(300).decode(errors="replace")
        except (OSError, HTTPException) as error:
            return f"GET {path} got no answer ({error})"
    return None if 200 <= reply.status < 300 else f"GET {path} answered {reply.status} {body!r}"


def _fill(template: str, values: dict[str, str]) -> str:
    for name in placeholders(template):
        is_remote = name == "cache.all_urls" or (name.startswith("cache.") and name.count(".") == 2)
        if is_remote and "cache.all_urls" not in values:
            raise InputError(
                f"With this cache layout there is no ${{{name}}}: {SHARED_LINKS_REASON}"
            )
        if name not in values and _OF_ONE_SHARD.fullmatch(name):
            raise InputError(
                f"With several shards, only `migrate` and `per_shard` workers have ${{{name}}}:"
                " give the app ${db.write.urls} and ${db.read.urls}, which list every shard"
            )
        if name not in values:
            raise InputError(f"The service uses an unknown ${{{name}}}. {suggestion(name, values)}")
    return fill(template, values)


def _inherited(names: list[str]) -> dict[str, str]:
    if missing := [name for name in names if name not in os.environ]:
        raise InputError(f"The service inherits {', '.join(missing)}, which is not set here")
    return {name: os.environ[name] for name in names}
