"""`doctor`: what is missing, and getting it."""

from typing import Annotated

from typer import Exit, Option, echo

from cachelab.errors import LabError


def doctor(
    install: Annotated[
        bool, Option("--install", help="Install the servers that the process runtime lacks.")
    ] = False,
) -> None:
    """Say which runtimes work here, and what they lack."""
    from cachelab.lab.runtimes import installer, programs
    from cachelab.lab.runtimes.choose import docker_problem

    if install:
        installer.install_missing(echo)
    problems = {program: programs.problem_with(program) for program in programs.OLDEST}
    process_works = not any(problems.values())
    echo(f"process runtime: {'ready' if process_works else 'run `cachelab doctor --install`'}")
    for program, problem in problems.items():
        echo(f"  {problem or f'{program} {programs.version_of(program)}'}")
    docker = docker_problem(echo)
    echo(f"docker runtime: {docker or 'ready'}")
    if docker and not process_works:
        raise Exit(LabError.exit_code)
