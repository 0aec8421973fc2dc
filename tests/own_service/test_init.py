import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cachelab.cli.main import app
from cachelab.errors import InputError
from cachelab.spec.document import parse_value
from tests.labs import cachelab

GATE_DOC = Path(__file__).parents[2] / "docs" / "gate.md"


def init(*arguments):
    return CliRunner().invoke(app, ["init", *map(str, arguments)], catch_exceptions=False).output


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.servers
def test_the_files_pass_as_they_stand(tmp_path):
    init(tmp_path / "my project")
    result = cachelab("run", "my-service", "--runtime", "process", cwd=tmp_path / "my project")
    assert "healed: replica-lag" in result.stdout


def test_each_file_names_a_schema_beside_it(tmp_path):
    init(tmp_path)
    files = list(tmp_path.glob("*/my-service.yaml"))
    assert len(files) == 3
    for file in files:
        name = re.match(r"# yaml-language-server: \$schema=(.+)", file.read_text())[1]
        assert file.with_name(name).is_file()


def test_nothing_is_overwritten_and_a_deleted_starter_stays_deleted(tmp_path):
    init(tmp_path)
    for file in contents(tmp_path):
        file.unlink() if "starter" in file.parent.name else file.write_text("mine")
    link = tmp_path / "chaos" / "my-service.yaml"
    link.unlink()
    link.symlink_to(tmp_path / "missing")
    before = contents(tmp_path)
    assert "wrote" not in init(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("ci", "name"), [("github", ".github/workflows/cachelab.yml"), ("gitlab", ".gitlab-ci.yml")]
)
def test_the_ci_job_is_the_documented_one(tmp_path, ci, name):
    init(tmp_path, "--ci", ci)
    blocks = re.findall(r"```yaml\n(.*?)```", GATE_DOC.read_text(), re.S)
    documented = [parse_value(it.replace("steady kill-primary", "my-service"), "") for it in blocks]
    assert parse_value((tmp_path / name).read_text(), name) in documented


def test_an_existing_gitlab_pipeline_gets_a_file_to_include(tmp_path):
    (tmp_path / ".gitlab-ci.yml").write_text("test: {script: make}")
    assert "include: [{local: .gitlab/cachelab.yml}]" in init(tmp_path, "--ci", "gitlab")
    assert (tmp_path / ".gitlab" / "cachelab.yml").is_file()


def test_a_file_in_a_folders_place_is_named(tmp_path):
    (tmp_path / "topologies").touch()
    with pytest.raises(InputError, match=r"Cannot write .*topologies"):
        init(tmp_path)
