"""The pytest plugin. Every pytest run loads it, so it imports cachelab only inside the fixture."""

import os
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from cachelab.testing.lab import Lab

_SETTINGS = {
    "topology": "The lab's topology: a name or a file. Default: two-region.",
    "runtime": "docker or process. Default: Docker if an engine answers.",
    "out": "Where run folders go. Default: cachelab-runs.",
}
_MARKER_ARGUMENTS = {"topology", "runtime", "set"}
_LAB: "pytest.StashKey[Lab]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("cachelab")
    for name, description in _SETTINGS.items():
        group.addoption(f"--cachelab-{name}", metavar=name.upper(), help=description)
        parser.addini(f"cachelab_{name}", description)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "cachelab(topology=None, runtime=None, set=None): shapes the `lab` fixture"
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """Here, and not in the fixture's teardown, so that the test is reported as failed."""
    __tracebackhide__ = True
    try:
        yield
    except BaseException:
        if lab := item.stash.get(_LAB, None):
            lab._runs.clear()  # the test has its outcome, and needs no second one
        raise
    if lab := item.stash.get(_LAB, None):
        lab.assert_unexamined_runs_pass()


class _Bench:
    """Keeps one lab up at a time."""

    def __init__(self, out: Path) -> None:
        self.closing = ExitStack()
        self._out = out
        self._labs: dict[tuple[str, str | None], Lab] = {}

    def lab(self, topology: str, runtime: str | None, settings: Mapping[str, object]) -> "Lab":
        from cachelab.testing.lab import Lab

        if lab := self._labs.get((topology, runtime)):
            lab.reset(settings)
            return lab
        self.closing.close()
        lab = Lab(topology, runtime=runtime, set=settings, out=self._out)
        self._labs[topology, runtime] = self.closing.enter_context(lab)
        self.closing.callback(self._labs.clear)
        return lab


@pytest.fixture(scope="session")
def _cachelab_bench(pytestconfig: pytest.Config) -> Iterator[_Bench]:
    out, folder = _configured(pytestconfig, "out")
    bench = _Bench(folder / (out or "cachelab-runs"))
    with bench.closing:
        yield bench


@pytest.fixture
def lab(request: pytest.FixtureRequest, _cachelab_bench: _Bench) -> Iterator["Lab"]:
    """A cachelab lab that is as good as new. Shape it with `@pytest.mark.cachelab(...)`."""
    config = request.config
    topology, folder = _configured(config, "topology")
    runtime = (
        config.getoption("cachelab_runtime")
        or os.environ.get("CACHELAB_RUNTIME")
        or config.getini("cachelab_runtime")
    )
    settings: dict[str, object] = {}
    for marker in reversed([*request.node.iter_markers("cachelab")]):
        if marker.args or marker.kwargs.keys() - _MARKER_ARGUMENTS:
            raise pytest.UsageError("The cachelab marker takes only topology=, runtime= and set=")
        if marker.kwargs.get("topology"):
            topology, folder = str(marker.kwargs["topology"]), config.rootpath
        runtime = marker.kwargs.get("runtime") or runtime
        settings |= marker.kwargs.get("set") or {}
    if topology and (folder / topology).is_file():
        topology = str(folder / topology)
    lab = _cachelab_bench.lab(topology or "two-region", runtime or None, settings)
    request.node.stash[_LAB] = lab
    yield lab
    lab.assert_unexamined_runs_pass()  # those that ended in another fixture's teardown


def _configured(config: pytest.Config, name: str) -> tuple[str, Path]:
    """An option or else the ini value, with the folder that a path in it is relative to."""
    if given := config.getoption(f"cachelab_{name}"):
        return given, config.invocation_params.dir
    return config.getini(f"cachelab_{name}"), config.rootpath
