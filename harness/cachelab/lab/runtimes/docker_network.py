"""A Docker lab's network, and who has which address on it.

Joining a network is three quarters of what a container costs to start. So the servers, whose ports
differ, and the migration share the address of one idle container, as in a Kubernetes pod. Each node
of the service has an address of its own, since it may listen on a fixed port.
"""

from ipaddress import IPv4Network

import docker
from docker.errors import APIError
from docker.types import IPAMConfig, IPAMPool

from cachelab.lab.plan import MIGRATION, TOXIPROXY, Plan
from cachelab.lab.runtimes.base import Launch
from cachelab.lab.state import LabState

HOLDER = "servers"
"""The container that holds the servers' address and their published ports."""
_SUBNET_ATTEMPTS = 10


def create_network(api: docker.APIClient, name: str, labels: dict[str, str]) -> IPv4Network:
    """Fixed addresses need a subnet of our choosing, so ask the engine for a free one first."""
    for attempts_left in reversed(range(_SUBNET_ATTEMPTS)):
        scout = api.create_network(name, labels=labels)["Id"]
        subnet = api.inspect_network(scout)["IPAM"]["Config"][0]["Subnet"]
        api.remove_network(scout)
        try:
            ipam = IPAMConfig(pool_configs=[IPAMPool(subnet)])
            api.create_network(name, ipam=ipam, labels=labels)
            break
        except APIError:  # someone else took the subnet in between
            if not attempts_left:
                raise
    return IPv4Network(subnet)


def assign_hosts(plan: Plan, subnet: IPv4Network) -> dict[str, str]:
    """Each container's address."""
    addresses = map(str, subnet.hosts())
    next(addresses)  # the gateway
    shared = dict.fromkeys((HOLDER, MIGRATION, *plan.nodes), next(addresses))
    return shared | {node.name: next(addresses) for node in plan.services}


def shares_address(state: LabState, node: str) -> bool:
    """Whether it lives on the holder's network interface."""
    return node != HOLDER and state.hosts[node] == state.hosts.get(HOLDER)


def launch_holder(state: LabState) -> Launch:
    """A shell that waits for input, which never comes."""
    servers = [node for node in state.plan.nodes if shares_address(state, node)]
    ports = [state.ports[endpoint] for endpoint in (*servers, *state.plan.probed_links)]
    return Launch(HOLDER, TOXIPROXY, ["sh"], ports={port: port for port in ports})
