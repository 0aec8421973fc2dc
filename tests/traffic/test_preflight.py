import pytest

from cachelab.errors import InputError, LabError
from cachelab.traffic.driver import Traffic
from tests.traffic.bench import REQUESTS, SQL

pytestmark = pytest.mark.servers


def mapped(action, **changes):
    return {"requests": REQUESTS | {action: REQUESTS[action] | changes}}


@pytest.mark.parametrize(
    ("api", "told"),
    [
        (mapped("write", body="${value}!"), r"(?s)should give v0-.*PUT /links/c0-.*reply: +204"),
        (mapped("write", path="/link/${key}"), r"(?s)does not fit.*404 'no such route'"),
        (mapped("read", path="/link/${key}"), r"(?s)finds nothing.*GET /link/c0-.*no such route"),
        (mapped("read", path="/links?keys=${key}"), r"(?s)where the value sits.*200 '\{"),
        ({"sql": SQL | {"truth": "select uri from links where code = ${key}"}}, '"uri" does not'),
    ],
)
def test_a_wrong_mapping_is_quoted(bench, api, told):
    with Traffic(bench.job(api=api)) as traffic, pytest.raises(InputError, match=told):
        traffic.preflight(patient=True)


def test_staleness_is_no_mistake_and_silence_is_one_only_when_patient(bench):
    with Traffic(bench.job(timeout="700ms")) as traffic:
        bench.west.lag_s = 3600
        traffic.preflight(patient=True)
        bench.west.thawed.clear()
        traffic.preflight(patient=False)
        with pytest.raises(LabError, match=r"(?s)west-app.*timed out"):
            traffic.preflight(patient=True)
