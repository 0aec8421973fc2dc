"""Mistakes in files and options are refused, with their place, before anything starts."""

import pytest

from cachelab.errors import InputError
from cachelab.faults.catalogue import INJECTORS
from cachelab.lab import lifecycle
from cachelab.lab.store import lab_names
from cachelab.runner.experiment import Options, load_experiment
from cachelab.spec.faults import CATALOGUE
from cachelab.spec.loading import change_topology, parse_settings
from cachelab.spec.secrets import shareable
from cachelab.spec.shipped import available
from tests.labs import IDLE, topology


def load(tmp_path, text, **options):
    path = tmp_path / "mine.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_experiment(str(path), Options(**options))


@pytest.mark.parametrize("name", available("chaos"))
def test_every_shipped_scenario_loads_and_limits_errors(name):
    assert "error_rate" in {
        it.metric for it in load_experiment(name, Options()).scenario.invariants
    }


@pytest.mark.parametrize(("name", "regions"), [("single-region", 1), ("three-region", 3)])
def test_regions_come_from_the_file(name, regions):
    assert len(topology(name).regions) == regions


def test_every_fault_has_an_injector():
    assert set(CATALOGUE.values()) == INJECTORS.keys()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("duraton: 5s", "unknown key 'duraton'. Did you mean 'duration'?"),
        ("settle: 5", "5 is not a duration"),
        ("description: twice", "duplicate key"),
        ("settle: [1s", "expected ',' or ']'"),
        ("topology: two-regions", "Did you mean 'two-region'?"),
        ("set: {wan.latncy: 1ms}", "Did you mean 'latency'?"),
        ("set: {cache.on_failure: guter}", "Did you mean 'gutter'?"),
        ("set: {cache: {layout: sentinel}}", "does not ask sentinels"),
        ("set: {cache.shared: true}", "cannot be `shared`"),
        ("invariants: [{metric: eror_rate, max: 1}]", "Did you mean 'error_rate'?"),
        ("invariants: [{metric: reads, min: 1, region: frankfort}]", "Did you mean 'frankfurt'?"),
        ("faults: [{do: partiton}]", "Did you mean 'partition'?"),
        ("faults: [{do: latency, jiter: 1ms}]", "Did you mean 'jitter'?"),
        ("faults: [{do: kill, node: virginia-db1}]", "Did you mean 'virginia-db-1'?"),
        ("faults: [{do: kill}]", "kill needs a `node` or a `role`"),
        ("faults: [{do: kill-primary, at: 10s}]", "starts at 10s, but the load ends at 10s"),
        ("faults: [{do: partition, at: 8s, for: 3s}]", "lasts until 11s"),
        ("faults: [{do: flush, for: 1s}]", "flush takes no `for`"),
        ("faults: [{do: drop-events}]", "only a scenario's control"),
        ("faults: [{do: partition, role: cache, direction: in}]", "no one-way cut"),
        ("faults: [{do: latency, role: app}]", "shares its cache links"),
        ("faults: [{do: replica-lag, role: app}]", "needs a Postgres standby"),
    ],
)
def test_a_mistake_names_its_file_line_and_cause(tmp_path, line, message):
    with pytest.raises(InputError) as refusal:
        load(tmp_path, f"description: mine\n{line}")
    assert str(refusal.value).startswith(f"{tmp_path / 'mine.yaml'}:2: ")
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("wan.latency=200", "--set wan.latency: wan.latency: 200 is not a duration"),
        ("invalidator.dealy=1ms", "--set invalidator.dealy: unknown key 'dealy'. Did you mean"),
        ("wan.latency.ms=1", "wan.latency has no settings in it"),
        ("workload.keys=0", "--set workload.keys: keys must be at least 1, not 0"),
        ("wan.latency", "write PATH=VALUE"),
    ],
)
def test_a_mistake_in_set_names_the_option(setting, message):
    with pytest.raises(InputError) as refusal:
        load_experiment("steady", Options(sets=(setting,)))
    assert message in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    text = "description: café\r\nduration: 3s\r\n".encode(encoding)
    scenario = load(tmp_path, text).scenario
    assert (scenario.description, scenario.duration.seconds) == ("café", 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a0: &a0 [x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases",
        ),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 30 + "]" * 30, "nested deeper"),
        ("#" * 300_000, "larger than the limit"),
    ],
    ids=["alias bomb", "alias loop", "nesting", "size"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, text)


def test_a_users_own_folder_hides_a_shipped_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chaos").mkdir()
    (tmp_path / "chaos" / "steady.yml").write_text("duration: 77s")
    assert load_experiment("steady", Options()).duration.seconds == 77


def test_options_win_over_the_control_which_wins_over_the_scenario(tmp_path):
    text = "set: {wan.latency: 1s, cache.ttl: 1s}\n"
    text += "control: {set: {wan.latency: 2s, cache.ttl: 2s}, breaks: stuck_keys}"
    loaded = load(tmp_path, text, control=True, sets=("cache.ttl=3s",)).topology
    assert (loaded.wan.latency.seconds, loaded.cache.ttl.seconds) == (2, 3)


def test_an_unknown_placeholder_is_refused_before_anything_starts():
    misspelt = topology(IDLE, "service.env.URL=${db.wirte.url}")
    with pytest.raises(InputError, match=r"Did you mean 'db\.write\.url'"):
        lifecycle.up("never", misspelt, "process", print)
    assert "never" not in lab_names()


def test_saved_configuration_has_no_secret():
    sets = ("service.env.TOKEN=hunter2", "service.requests.read.headers.x-key=hunter2")
    experiment = load_experiment("steady", Options(sets=sets))
    assert "hunter2" not in f"{shareable(experiment.topology)} {experiment.command}"
    assert shareable(experiment.topology)["service"]["env"]["PORT"] == "${listen.port}"


@pytest.mark.parametrize(
    "setting", ["regions.env={}", "service.requests.read.json={env: 1, headers: [null]}"]
)
def test_other_things_may_be_named_env_or_headers(setting):
    assert shareable(topology("two-region", setting))["wan"] == {"latency": "40ms"}


def test_a_setting_can_name_the_reference_service():
    reference = topology("two-region", "service.ready=/up")
    sets = ("service={command: mine}", "service=reference", "service.ready=/up")
    assert topology("two-region", *sets) == reference
    assert change_topology(reference, parse_settings(sets)) == reference
    with pytest.raises(InputError, match=r"^--set service: a service is `reference`"):
        topology("two-region", "service=mine")


def test_an_editors_hidden_files_are_no_scenarios(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shipped = available("chaos")
    (tmp_path / "chaos").mkdir()
    (tmp_path / "chaos" / "._mine.yaml").touch()
    assert available("chaos") == shipped
