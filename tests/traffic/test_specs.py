import re

import psycopg2
import pytest
from pydantic import ValidationError
from ruamel.yaml import YAML

from cachelab.errors import InputError
from cachelab.lab.truth import read_truth
from cachelab.spec.requests import Api
from cachelab.spec.shipped import shipped_folder
from cachelab.spec.tokens import TOKEN_PATTERN, token_of, tokens, value_of
from cachelab.spec.workload import Workload
from cachelab.traffic.job import Job
from cachelab.traffic.keys import INTEGER_NAMESPACES, Keys
from tests.traffic.bench import API, REQUESTS, SQL


@pytest.mark.parametrize("file", sorted(shipped_folder("loadtests").glob("*.yaml")), ids=str)
def test_shipped_workloads_load_and_survive_the_pipe(file):
    workload = Workload.model_validate(YAML(typ="safe").load(file))
    assert workload.description
    assert Workload.model_validate_json(workload.model_dump_json()) == workload


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"keys": 10**7}, "1000000"),
        ({"rate": float("nan")}, "rate"),
        ({"mix": {"read": 0}}, "at least one weight"),
        ({"regions": {"east": 0}}, "at least one weight"),
        ({"keys": 10**6, "value_bytes": 10**6}, "times `value_bytes`"),
        ({"spikes": [{"at": "1s", "for": "1s", "times": 1000}]}, "reach 1,000,000/s"),
    ],
)
def test_a_bad_workload(fields, told):
    with pytest.raises(ValidationError, match=told):
        Workload(**fields)


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"requests": REQUESTS | {"read": {"path": "/${Key}"}}}, "no placeholder ${Key}"),
        ({"requests": REQUESTS | {"write": {"path": "/${key}"}}}, "must use ${key} and ${value}"),
        ({"requests": REQUESTS | {"read": {"path": "/${key}", "status": [404]}}}, "404 is in"),
        ({"requests": REQUESTS | {"abort": REQUESTS["write"]}}, "`abort` needs `status`"),
        ({"sql": SQL | {"truth": "select 1 where a = '${key}'"}}, "inside quotes"),
        ({"sql": {"truth": SQL["truth"]}}, "needs `sql.write`"),
        ({"client": "own.py:Links"}, "either `requests` or `client`"),
    ],
)
def test_a_bad_api(fields, told):
    with pytest.raises(ValidationError, match=re.escape(told)):
        Api(**API | fields)


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"workload": {"mix": {"delete": 1}}}, "needs `service.requests.delete`"),
        ({"workload": {"regions": {"mars": 1}}}, "mars, but the service runs only in east"),
        ({"namespace": INTEGER_NAMESPACES}, "used up"),
        ({"workers": 0}, "--workers"),
    ],
)
def test_a_job_that_cannot_run(fields, told):
    job = {
        "run_path": ".",
        "directory": ".",
        "api": API | {"keys": "integer", "requests": REQUESTS | {"delete": None}},
        "workload": {},
        "duration": "1s",
        "seed": 1,
        "instances": [{"name": "app", "region": "east", "host": "127.0.0.1", "port": 1}],
        "primaries": [{"region": "east", "url": ""}],
    }
    with pytest.raises(InputError, match=told):
        Job(**job | fields)


@pytest.mark.parametrize("kind", ["text", "integer"])
def test_keys_never_collide(kind):
    last = {"load": 3_499_999, "probe": 489_999, "check": 9_999}
    names = [
        Keys(kind, namespace, purpose).name(index)
        for namespace in (0, 1, 11, INTEGER_NAMESPACES - 1)
        for purpose in last
        for index in (0, 1, 11, last[purpose])
    ]
    assert len(set(names)) == len(names)
    assert kind == "text" or max(map(int, names)) < 2**31


@pytest.mark.parametrize("size", [1, 12, 100, 20_000])
def test_any_damage_to_a_value_hides_its_token(size):
    made = tokens(0, "w1", size)
    token, other = next(made), next(made)
    value = value_of(token)
    assert len(value) == max(size, len(token))
    assert token_of(value) == token
    assert re.findall(TOKEN_PATTERN, f"(k0-1,{value})") == [token]
    spliced = value_of(other)[:50] + value[50:] if size > 50 else other + value
    for damaged in (value[:-1], value + "x", "", "\ud800" + value, spliced):
        assert not re.fullmatch(TOKEN_PATTERN, token_of(damaged))
        assert len(token_of(damaged).encode()) < 120


@pytest.mark.servers
def test_truth_takes_sql_as_people_write_it(new_links):
    links, token = new_links(), "v0-w1-5-40b"
    links.put("7", value_of(token))
    links.put("it's", "junk")
    truth = "select url from links where code like '%' and code = ${key} -- it's 100% true\n;"
    connection = psycopg2.connect(links.url)
    with connection.cursor() as cursor:
        found = read_truth(cursor, Api(**API | {"sql": SQL | {"truth": truth}}), ["7", "8", "it's"])
        assert found == {"7": token, "8": None, "it's": token_of("junk")}
        truth = "select url from links where code = '7' and 7 = ${key}"
        api = Api(**API | {"keys": "integer", "sql": SQL | {"truth": truth}})
        assert read_truth(cursor, api, ["7", "8"]) == {"7": token, "8": None}
    connection.close()
    query = "select substring(links::text from %s) from links where code = '7'"
    assert links.run(query, TOKEN_PATTERN) == [(token,)]
