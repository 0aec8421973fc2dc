"""Toxiproxy, through toxiproxy-python.

That library keeps its address in class attributes, sets no timeouts, obeys HTTP_PROXY, passes a
5xx for an answer and cannot update a toxic or an upstream. This module makes up for each.
"""

from typing import Any

import requests
from toxiproxy.api import APIConsumer
from toxiproxy.exceptions import InvalidToxic, NotFound, ProxyExists

from cachelab.errors import LabError
from cachelab.lab.links import Proxy, Toxic
from cachelab.lab.plan import TOXIPROXY
from cachelab.lab.runtimes.base import Launch
from cachelab.lab.state import LabState

# Changing a toxic while one end has stopped reading blocks the whole API for good.
_TIMEOUT_S = 2


class ToxiproxySilentError(LabError):
    """Toxiproxy is down or wedged."""


def launch(state: LabState) -> Launch:
    """How to start it."""
    host, port = state.listen_address(TOXIPROXY)
    script = f"LOG_LEVEL=error exec toxiproxy-server -host {host} -port {port}"
    return Launch.of_server(state, TOXIPROXY, script)


class Toxiproxy:
    """One lab's Toxiproxy server."""

    def __init__(self, state: LabState) -> None:
        self._api: Any = type("LabApi", (APIConsumer,), state.host_address(TOXIPROXY)._asdict())

    def answers(self) -> bool:
        """Whether its API is listening."""
        try:
            return bool(self.version())
        except ToxiproxySilentError:
            return False

    def version(self) -> str:
        """Its release."""
        return str(self._call("get", "/version").json()["version"])

    def proxies(self) -> dict[str, Proxy]:
        """What it has now."""
        return {
            name: Proxy(
                proxy["listen"],
                proxy["upstream"],
                proxy["enabled"],
                {
                    toxic["name"]: Toxic(toxic["type"], toxic["stream"], toxic["attributes"])
                    for toxic in proxy["toxics"] or []
                },
            )
            for name, proxy in self._call("get", "/proxies").json().items()
        }

    def apply(self, desired: dict[str, Proxy]) -> None:
        """Change only what differs, so that other links keep their connections."""
        actual = self.proxies()
        new = {
            name: proxy._replace(enabled=proxy.enabled and not proxy.toxics, toxics={})
            for name, proxy in desired.items()
            if name not in actual
        }
        if new:
            fields = ({**proxy._asdict(), "name": name} for name, proxy in new.items())
            self._call("post", "/populate", json=[{**f, "toxics": None} for f in fields])
        for name, wanted in desired.items():
            self._change(f"/proxies/{name}", (actual | new)[name], wanted)

    def _change(self, url: str, actual: Proxy, wanted: Proxy) -> None:
        moves = actual.upstream != wanted.upstream
        # Closed while its toxics change, or a stall's held bytes would reach the old upstream,
        # and the first new connections would miss their latency.
        if actual.enabled and (moves or not wanted.enabled):
            self._call("post", url, json={"enabled": False})
        for name in actual.toxics.keys() - wanted.toxics.keys():
            self._call("delete", f"{url}/toxics/{name}")
        for name, toxic in wanted.toxics.items():
            if name not in actual.toxics:
                self._call("post", f"{url}/toxics", json={**toxic._asdict(), "name": name})
            elif toxic != actual.toxics[name]:
                self._call("post", f"{url}/toxics/{name}", json={"attributes": toxic.attributes})
        if moves or (wanted.enabled and not actual.enabled):
            self._call("post", url, json={"enabled": wanted.enabled, "upstream": wanted.upstream})

    def _call(self, method: str, url: str, **body: Any) -> requests.Response:
        try:
            response: requests.Response = getattr(self._api, method)(
                url, timeout=_TIMEOUT_S, proxies={"no_proxy": self._api.host}, **body
            )
        except requests.RequestException as error:
            raise ToxiproxySilentError(f"Toxiproxy did not answer {url}") from error
        except (InvalidToxic, NotFound, ProxyExists) as error:
            raise LabError(f"Toxiproxy refused {url}: {error}") from None
        if not response.ok:
            raise LabError(f"Toxiproxy refused {url}: {response.text.strip()}")
        return response
