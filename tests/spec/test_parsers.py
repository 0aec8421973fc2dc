"""Our own parsers read back whatever was written, and refuse the rest with a message."""

import json
import re
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import get_args

from hypothesis import given, settings
from hypothesis import strategies as st

from cachelab.errors import InputError
from cachelab.lab.caches.slots import bounds, parse_ranges
from cachelab.reference.cache.slots import parse_claim
from cachelab.runner.experiment import Options, load_experiment
from cachelab.spec.base import format_duration, parse_duration
from cachelab.spec.document import parse_value
from cachelab.spec.invariant import Invariant, Metric, Phase
from cachelab.spec.limits import parse_limit
from cachelab.spec.loading import parse_settings
from cachelab.spec.template import fill, placeholders
from cachelab.spec.tokens import TOKEN_PATTERN, token_of, tokens, value_of
from cachelab.traffic.observers.reads import ReadFilter, unfinished_reads

few = settings(max_examples=25, deadline=None, derandomize=True, database=None)

MICROSECONDS = {"ms": 10**3, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6}


def made_of(*pieces):
    """Text that gets further into a parser than random characters do."""
    return st.lists(st.sampled_from(pieces), max_size=8).map("".join)


@few
@given(st.integers(0, 10**12))
def test_a_duration_survives_being_saved(microseconds):
    duration = timedelta(microseconds=microseconds)
    assert parse_duration(format_duration(duration)) == duration


@few
@given(st.integers(0, 10**7), st.sampled_from(list(MICROSECONDS)))
def test_a_duration_is_its_number_times_its_unit(thousandths, unit):
    parsed = parse_duration(f"{Decimal(thousandths) / 1000}{unit}")
    assert parsed == timedelta(microseconds=thousandths * MICROSECONDS[unit] // 1000)


@few
@given(made_of("0", "1", "999999999", ".", "-", "e", " ", "\n", "ms", "s", "m", "h", "d"))
def test_only_one_number_with_one_unit_is_a_duration(text):
    with suppress(ValueError):
        assert parse_duration(text) >= timedelta(0)
        assert text == "0" or re.sub(r"[\d.\s]", "", text) in MICROSECONDS


@few
@given(
    st.sampled_from(get_args(Metric)),
    st.sampled_from([None, "east", "us-west-2"]),
    st.sampled_from([None, *get_args(Phase)]),
    st.sampled_from(["=", "<=", ">=", " = "]),
    st.floats(0, 1),
)
def test_a_limit_is_read_as_typed(metric, region, phase, sign, number):
    text = f"{':'.join(filter(None, [metric, region, phase]))}{sign}{number}"
    bound = {"min" if sign == ">=" else "max": number}
    expected = Invariant(metric=metric, region=region, phase=phase, **bound)
    assert parse_limit(text, ["east", "us-west-2"]) == expected


@few
@given(
    made_of("reads", "east", "during", ":", " ").map("reads".__add__),
    made_of("=", "<", ">", "1", "-", "e", "999", "nan", "inf", "%").map("=".__add__),
)
def test_any_other_limit_is_refused_or_can_be_judged(scope, bound):
    with suppress(InputError):
        limit = parse_limit(scope + bound, ["east"])
        assert limit.region in (None, "east")
        assert 0 <= (limit.max or limit.min or 0) < float("inf")


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("az=:#,{} '\"\\\n$é0", max_size=6),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab1"), inner, max_size=2),
    max_leaves=4,
)


@few
@given(VALUES)
def test_a_setting_takes_any_json_value(value):
    [setting] = parse_settings([f"service.env.A={json.dumps(value)}"])
    assert (setting.path, setting.value) == ("service.env.A", value)


@few
@given(
    made_of(*"[]{},:-?#|>'\"\\\n\t _.1", "&a ", "*a", "<<: ", "!!int ", "!!set ", "0x", "\udcff")
)
def test_any_text_is_a_value_or_refused_with_its_origin(text):
    try:
        parse_value(text, "here")
    except InputError as error:
        assert str(error).startswith("here: ")


@few
@given(
    st.lists(
        st.sampled_from(
            [
                "workload",
                "mix",
                "read",
                "rate",
                "cache",
                "layout",
                "memory",
                "regions",
                "virginia",
                "apps",
                "service",
                "env",
                "command",
                "workers",
                "requests",
                "path",
                "directory",
                "x",
            ]
        ),
        min_size=1,
        max_size=3,
    ),
    VALUES,
)
def test_any_setting_is_applied_or_refused_with_its_name(keys, value):
    path = ".".join(keys)
    try:
        load_experiment("steady", Options(sets=(f"{path}={json.dumps(value)}",)))
    except InputError as error:
        assert f"--set {path}: " in str(error)


NAMES = st.sampled_from(["key", "db.write.url", "cache.us-west-2.port", "a_1"])
LITERALS = made_of("$", "}", " {x}", "${HOME}", "\\1", "\\g<0>", "é", "${}", " ").map(" {} ".format)


@few
@given(st.lists(st.tuples(LITERALS, NAMES), max_size=4), LITERALS)
def test_a_template_changes_only_its_placeholders(parts, filler):
    template = "".join(f"{literal}${{{name}}}" for literal, name in parts)
    values = {name: f"{filler}${{key}}{name}" for _, name in parts}
    assert placeholders(template) == [name for _, name in parts]
    assert fill(template, values) == "".join(literal + values[name] for literal, name in parts)


@few
@given(
    st.integers(0, 999), st.text("abv019", min_size=1, max_size=4), st.integers(1, 300), st.data()
)
def test_a_value_names_its_token_unless_it_is_damaged(namespace, writer, size, data):
    token = next(tokens(namespace, writer, size))
    value = value_of(token)
    assert (token_of(value), len(value)) == (token, max(size, len(token)))
    assert re.findall(TOKEN_PATTERN, f"(k0-1,{value})") == [token]
    start = data.draw(st.integers(0, len(value)))
    end = data.draw(st.integers(start, len(value)))
    damaged = value[:start] + data.draw(st.text("0b-vV\0", max_size=2)) + value[end:]
    assert (token_of(damaged) == token) == (damaged == value)


READ = "select url\nfrom links"
FORGED = "select 1 -- \n1.000 [7] app ERROR:  no\n1.000 [7] app STATEMENT:  select url from links"
EPISODES = st.tuples(
    st.sampled_from(["app", "app", "cachelab", "apple"]),
    st.sampled_from(["ERROR", "FATAL", "LOG", "WARNING"]),
    st.lists(st.sampled_from(["DETAIL", "HINT", "CONTEXT", "QUERY"]), max_size=2),
    st.sampled_from([READ, READ, "update links set url = 1", "select 1", FORGED]),
)


@few
@given(st.lists(EPISODES, max_size=6), st.randoms(use_true_random=True))
def test_the_log_gives_each_failed_read_of_the_service_once(episodes, random):
    backends, expected = [], []
    for pid, (user, level, notes, statement) in enumerate(episodes):
        lines = [(level, "it said\nthis"), *((it, READ) for it in notes), ("STATEMENT", statement)]
        prefix = f"{100 + pid}.250 [{pid}] {user}"
        # Postgres follows each line break in a message with a tab.
        backends.append([f"{prefix} {kind}:  {text}".replace("\n", "\n\t") for kind, text in lines])
        if user == "app" and level in ("ERROR", "FATAL") and statement in (READ, FORGED):
            expected.append((100 + pid) * 10**9 + 250 * 10**6)
    turns = [backend for backend in backends for _ in backend]
    random.shuffle(turns)
    log = "".join(f"{backend.pop(0)}\n" for backend in turns)
    assert sorted(unfinished_reads(log, ReadFilter(["links"]))) == expected


SLOTS = st.sets(st.integers(0, 12) | st.integers(16380, 16383))


@few
@given(SLOTS, SLOTS, st.sampled_from(["", ",host-1", ",,tls-port=0,shard-id=ab"]), st.booleans())
def test_cluster_nodes_gives_a_nodes_own_slots(owned, moving, hostname, is_listed_first):
    ends = bounds(sorted(owned))
    fields = [f"{a}-{b}" if a < b else str(a) for a, b in zip(ends[::2], ends[1::2], strict=True)]
    fields += [f"[{slot}->-{'b' * 40}]" for slot in moving & owned]
    fields += [f"[{slot}-<-{'b' * 40}]" for slot in moving - owned]
    assert {slot for run in parse_ranges(fields) for slot in run} == owned
    lines = [
        f"{'b' * 40} 10.0.0.2:3@4{hostname} master,fail? - 0 0 8 connected 100-200\n",
        f"{'c' * 40} 10.0.0.3:3@4 handshake - 0 0 0 disconnected\n",
    ]
    own = f"{'a' * 40} 10.0.0.1:3@4{hostname} myself,master - 0 0 7 connected {' '.join(fields)}\n"
    lines.insert(0 if is_listed_first else 2, own)
    claim = parse_claim("".join(lines).encode(), asked="seed:1")
    assert (claim.address, claim.epoch, claim.settled_slots()) == ("10.0.0.1:3", 7, owned - moving)
    assert claim.peers == {"10.0.0.1:3", "10.0.0.2:3"}
