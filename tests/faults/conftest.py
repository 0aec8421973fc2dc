import uuid

import pytest

from cachelab.faults.healing import heal_all
from tests.labs import Shortener, running_lab


@pytest.fixture(scope="package")
def lab_on():
    """One lab at a time, shared for as long as tests ask for the same runtime."""
    current = {}

    def stop():
        for context, _ in current.values():
            context.__exit__(None, None, None)
        current.clear()

    def start(runtime):
        if runtime not in current:
            stop()
            context = running_lab(runtime, "two-region", "cache.node_timeout=500ms")
            current[runtime] = context, context.__enter__()
        return current[runtime][1]

    yield start
    stop()


@pytest.fixture
def lab(request, lab_on):
    runtime = getattr(request, "param", "process")
    if runtime == "docker":
        request.getfixturevalue("docker_engine")
    lab = lab_on(runtime)
    yield lab
    if lab.state.effects:
        heal_all(lab)


@pytest.fixture
def virginia(lab):
    return Shortener(lab, "virginia")


@pytest.fixture
def frankfurt(lab):
    return Shortener(lab, "frankfurt")


@pytest.fixture
def key(virginia, frankfurt):
    """A key that both regions have cached with the value `old`."""
    name = uuid.uuid4().hex
    virginia.put(name, "old")
    virginia.cache(name, "old")
    frankfurt.cache(name, "old")
    return name


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_runtimes"):
        metafunc.parametrize("lab", ["process", "docker"], indirect=True)


def pytest_collection_modifyitems(items):
    """Docker's tests go last, so that each lab starts once."""
    places = [i for i, item in enumerate(items) if item.path.parent.name == "faults"]
    ordered = sorted((items[i] for i in places), key=lambda item: "docker" in item.name)
    for place, item in zip(places, ordered, strict=True):
        items[place] = item
