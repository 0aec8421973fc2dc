"""Each kind of mistake, in each kind of file, is refused with its line and its cause."""

import json
import re
from pathlib import Path

import pytest

from cachelab.errors import InputError
from cachelab.runner import lab_check
from cachelab.runner.experiment import Options, load_experiment
from cachelab.spec import document, scenario, topology, workload, yaml_text
from cachelab.spec.document import parse_value

SERVICE = """\
regions: {east: {}}
cache: {layout: single}
service:
  command: serve
  requests:
    read: {path: "/${key}"}
    write: {path: "/${key}", json: {v: "${value}", price: 1.10, day: 2024-01-01}}
  sql: {truth: "select ${key}"}
"""
# The mistake is on the line that ends in `#`, or else on the last.
SCENARIOS = [
    ("faults:\n\t- do: kill", "Indent with spaces"),
    ("description: a: b", "quote text that has `: `"),
    ("faults: [{do: flush}  #\nduration: 3s\nsettle: 1s", "Close the bracket"),
    ("duration: 3s\ndescription: caf\xe9", "save the file as UTF-8"),
    ('description: "\\0"', "not a character"),
    ("description: !!bool maybe", "cannot read 'maybe'"),
    ("? [[a]] : 1", "a key must be a name"),
    ("%YAML 1.3  #\n---", "must be 1.1 or 1.2"),
    ("```yaml  #\nduration: 5s\n```", "Remove the ```"),
    ("duration:5s", "a space after"),
    ("faults: [{do: flush, at:1s}]", "a space after"),
    ("faults:", "faults must be a list"),
    ("faults: [{doo: kill}]", "needs `do`, not 'doo'"),
    ("faults:\n- do: kill\n  node: nope", "there is no node 'nope'"),
    ("faults:\n- do: sql  #\n  sql: select 1\n  for: 1s", "sql takes no `for`"),
    ("faults:\n- do: flush\n  at: 30s", "starts at 30s"),
    ("faults: [{do: redeliver, at: 9s, window: 5s}]", "rewinds at 14s"),
    ("set: {workload.spikes: [{at: 30s, for: 1s, times: 2}]}", "spikes starts at 30s"),
    ("invariants: [{metric: error_rate, max: 5}]", "for 5%, write 0.05"),
    ("invariants: [{metric: error_rate, max: true}]", "not true or false"),
    ("invariants: [{metric: read_p99_ms, max: 250ms}]", "with no unit"),
    ("invariants: [{metric: reads, max: 1,000}]", "without commas"),
    ("invariants: [{metric: reads, min: -1}]", "never below 0"),
    ("invariants: [{metric: reads, min: 5, max: 1}]", "`min` is above `max`"),
    ("invariants: [{metric: reads, min: 1, phase: during}]", "with no fault"),
    ("control: {set: {cache.tll: 1s}, breaks: stuck_keys}", "Did you mean 'ttl'?"),
    ("set: {rate: 5}", "'workload.rate'"),
    ("set: {regions.frankfort.apps: 2}", "Did you mean 'frankfurt'?"),
    ("topology: ..\\mine.yaml", "Write / between folders"),
    (f"topology: {'x' * 300}.yaml", "name too long"),
]
TOPOLOGIES = [
    ("regions: {US_East: {}}", "start with a letter"),
    ("regions: {east: {apps: 17}}", "apps must be at most 16, not 17"),
    ("regions: {east: {}}\nlatency: 1s", "Did you mean 'wan.latency'?"),
    (SERVICE + "  env:\n    A: b\n    URL: ${db.wirte.url}", "Did you mean 'db.write.url'?"),
    (SERVICE + "  env:\n    URL: ${DB.WRITE.URL}", "Did you mean 'db.write.url'?"),
    (
        SERVICE
        + "  migrate: up ${db.write.url}\n  env: {A: '${db.write.url}'}  #\ndatabase: {shards: 2}",
        "With several shards",
    ),
    (SERVICE + "  env: TOKEN=hunter2", "here it is text"),
    (SERVICE + "  env: {A=b: c}", "not a variable's name"),
    (SERVICE + "  inherit: [CACHELAB_NEVER_SET]", "not set here"),
    (SERVICE + "  locustfile: nope.py", "there is no file"),
    (SERVICE + "  cache_key: ${region}:${key}", "takes only ${key}"),
    (SERVICE + "  workers: {db-1: {command: x}}", "cannot be named 'db-1'"),
    (SERVICE + "  workers: {migrate: {command: x}}", "cannot be named 'migrate'"),
    (SERVICE + "  workers: {app: {command: x}}", "cannot be named 'app'"),
    (
        SERVICE + f"  workers: {json.dumps({f'w{n}': {'command': 'x'} for n in range(51)})}",
        "51 workers are over the limit",
    ),
]
WORKLOADS = [
    ("rate: 500001", "at most 500,000"),
    ("keys: 1000001", "at most 1,000,000"),
    ("regions:\n  frankfurt: 1\n  virgina: 1", "Did you mean 'virginia'?"),
]
MISTAKES = {"scenario": SCENARIOS, "topology": TOPOLOGIES, "workload": WORKLOADS}


def load(tmp_path, kind, text):
    path = tmp_path / "mine.yaml"
    path.write_text(text, encoding="cp1252", newline="\r\n")
    if kind == "scenario":
        return load_experiment(str(path), Options())
    return load_experiment("steady", Options(**{kind: str(path)}))


@pytest.mark.parametrize(
    ("kind", "text", "cause"),
    [pytest.param(kind, *case, id=case[1]) for kind, cases in MISTAKES.items() for case in cases],
)
def test_a_mistake_is_placed_and_explained(tmp_path, kind, text, cause):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, kind, text)
    line = text.partition("  #")[0].count("\n") + 1
    assert str(refusal.value).startswith(f"{tmp_path / 'mine.yaml'}:{line}: ")
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sets": ("service.env.A=a: b",)}, "--set service.env.A: service.env.A must be text"),
        ({"sets": ("service.env.A=${nod}",)}, "--set service.env.A: The service uses an unknown"),
        ({"sets": ("workload.regions.mars=1",)}, "--set workload.regions.mars: there is no region"),
        ({"limits": ("error_rate=5",)}, "--limit error_rate=5: error_rate is a fraction"),
        ({"limits": ("reads:after=5",)}, "--limit reads:after=5: with no fault"),
        ({"topology": ""}, "There is no topology named ''"),
    ],
)
def test_a_mistake_in_an_option_names_it(options, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}"):
        load_experiment("steady", Options(**options))


@pytest.mark.parametrize("line", ["duration:\xa05s", "\xa0\xa0cache.ttl: 1s", "duration:\u202f5s"])
def test_a_no_break_space_from_a_web_page_is_named(tmp_path, line):
    path = tmp_path / "mine.yaml"
    path.write_text(f"description: 40\xa0ms\nset:\n{line}\nsettle: 1s", encoding="utf-8")
    with pytest.raises(InputError, match=r"mine\.yaml:3: .*no-break space"):
        load_experiment(str(path), Options())


def test_a_region_can_still_be_added():
    sets = ("regions.tokyo.apps=2", "regions.frankfort={}", "regions.frankfort.apps=2")
    regions = load_experiment("steady", Options(sets=sets)).topology.regions
    assert list(regions) == ["virginia", "frankfurt", "tokyo", "frankfort"]


def test_the_service_gets_numbers_and_dates_as_they_were_typed(tmp_path):
    text = SERVICE + "  env: {VERSION: 1.10, PIN: 007, DAY: 2024-01-01, HOME: '${HOME}'}"
    service = load(tmp_path, "topology", text).topology.service
    assert service.env == {"VERSION": "1.10", "PIN": "007", "DAY": "2024-01-01", "HOME": "${HOME}"}
    sent = json.loads(service.requests.write.model_dump_json())["json"]
    assert sent == {"v": "${value}", "price": 1.1, "day": "2024-01-01"}


def test_a_lab_past_the_limit_on_nodes_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lab_check, "MAX_NODES", 3)
    with pytest.raises(InputError, match="4 nodes are over the limit of 3"):
        load(tmp_path, "topology", SERVICE)


def test_aliases_count_towards_the_nesting():
    def nested(levels):
        return "\n".join(["- &a0 []", *(f"- &a{n + 1} [*a{n}]" for n in range(levels - 2))])

    assert len(parse_value(nested(20), "here")) == 19
    with pytest.raises(InputError, match="nested deeper"):
        parse_value(nested(21), "here")


@pytest.mark.parametrize(
    ("subject", "limit"),
    [
        ("size", document.MAX_FILE_BYTES // 1024),
        ("nesting", yaml_text.MAX_NESTING),
        ("values", yaml_text.MAX_VALUES),
        ("nodes", lab_check.MAX_NODES),
        ("`service.workers`", lab_check.MAX_WORKERS),
        ("`database.shards`", topology.MAX_SHARDS),
        ("`regions`", topology.MAX_REGIONS),
        ("`faults`", scenario.MAX_FAULTS),
        ("`keys`", workload.MAX_KEYS),
        ("`rate`", workload.MAX_RATE),
    ],
)
def test_the_manual_states_the_limits(subject, limit):
    page = (Path(__file__).parents[2] / "docs" / "limits.md").read_text()
    assert f"| {subject} | {limit:,} " in page
