"""What a service is given, and what is saved of it."""

import json
from http.client import HTTPConnection

import polars as pl
import pytest

from tests.labs import cachelab
from tests.own_service.files import BRIEF, SHOP

pytestmark = pytest.mark.servers
BASICS = {"HOME", "USER", "LANG", "LC_ALL", "TZ", "TMPDIR", "PATH", "CACHELAB_NODE"}
SET_BY_SH_AND_PYTHON = {"PWD", "SHLVL", "_", "LC_CTYPE", "__CF_USER_TEXT_ENCODING"}


def test_a_service_inherits_only_the_basics_and_what_is_named(shop, monkeypatch):
    monkeypatch.setenv("PGHOST", "127.0.0.1")
    monkeypatch.setenv("WANTED", "passed on")
    shop.reset({"service.inherit": ["WANTED"]})
    connection = HTTPConnection(shop.url().removeprefix("http://"))
    connection.request("GET", "/environment")
    env = json.load(connection.getresponse())
    connection.close()
    shop.reset({})
    own = {"PORT", "NODE", "DATABASE_URL", "REDIS_URL", "WANTED"}
    assert env.keys() - BASICS - SET_BY_SH_AND_PYTHON == own
    assert env["WANTED"] == "passed on"


def test_no_secret_is_saved_though_the_service_prints_them(tmp_path, monkeypatch):
    monkeypatch.setenv("INHERITED", "s3cret-inherited")
    topology, work = tmp_path / "shop.yaml", tmp_path / "work"
    topology.write_text(
        SHOP.read_text()
        .replace("  env:\n", "  env:\n    HABITS: chatty\n    API_KEY: s3cret-in-file\n")
        .replace("PUT,", "PUT, headers: {authorization: Bearer s3cret-header},")
        + f"  inherit: [INHERITED]\n  directory: {SHOP.parent}\n"
    )
    work.mkdir()
    options = ["--topology", topology, "--set", "service.env.TYPED=s3cret-typed", "--runs", "3"]
    result = cachelab("baseline", BRIEF, *options, "--set", "workload.probes.rate=25", cwd=work)
    cachelab("report", next(work.rglob("report.json")).parent)

    def text(file):
        return pl.read_parquet(file).write_json() if file.suffix == ".parquet" else file.read_text()

    saved = {file: text(file) for file in work.rglob("*") if file.is_file()}
    assert {"cachelab-baseline.json", "report.html"} <= {file.name for file in saved}
    assert any("authorized by <hidden>" in it for it in saved.values())
    assert [file for file, it in saved.items() if "s3cret" in it] == []
    assert "s3cret" not in result.stdout + result.stderr
