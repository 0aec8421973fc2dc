"""`cachelab chaos` takes its options from the catalogue's models."""

import pytest
from typer.testing import CliRunner

from cachelab.cli.main import app
from cachelab.spec.faults import CATALOGUE


def chaos(*arguments):
    return CliRunner().invoke(app, ["chaos", *arguments], env={"COLUMNS": "300"})


@pytest.mark.parametrize("name", CATALOGUE)
def test_every_fault_has_help(name):
    result = chaos(name, "--help")
    assert result.exit_code == 0
    assert CATALOGUE[name].__doc__ in result.stdout


def test_help_gives_defaults_as_they_would_be_typed():
    assert "Default: 200ms." in chaos("latency", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["latncy"], "Did you mean 'latency'?"),
        (["latency", "--jiter", "5ms"], "Did you mean 'jitter'?"),
        (["latency", "--add"], "--add needs a value"),
        (["latency", "--add=200"], "is not a duration"),
        (["kill", "virginia-db-1"], "needs an option before it"),
        (["kill", "--hold", "--rate", "5"], "--hold drives no load"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    assert message in str(chaos(*arguments).exception)
