"""The service's own locustfile, in a process of its own so that it cannot delay the load."""

from itertools import product

import gevent
import locust
from locust.argument_parser import get_parser
from locust.env import Environment
from locust.stats import print_error_report, print_stats
from locust.util.load_locustfile import load_locustfile

from cachelab.errors import InputError
from cachelab.spec.base import to_ns
from cachelab.traffic.generator.load import sleep_until
from cachelab.traffic.generator.own_client import loading
from cachelab.traffic.generator.process import Process
from cachelab.traffic.job import Job


def serve_background(job: Job, process: Process) -> None:
    """Run its users against every instance for as long as the load lasts."""
    file = job.directory / str(job.api.locustfile)
    with loading(file):
        users, _ = load_locustfile(str(file))
        # Each copy's `host` replaces the file's own, so that no traffic leaves the lab.
        aimed = [
            type(f"{name}@{instance.name}", (user,), {"host": f"http://{instance.authority}"})
            for (name, user), instance in product(users.items(), job.instances)
        ]
    if not aimed:
        raise InputError(f"{file} defines no Locust user")
    with loading(file):
        options = get_parser(default_config_files=[]).parse_args([])
        environment = Environment(user_classes=aimed, events=locust.events, parsed_options=options)
        runner = environment.create_local_runner()
        locust.events.init.fire(environment=environment, runner=runner, web_ui=None)  # type: ignore[no-untyped-call]
    process.parent.send(loaded=True)

    def run(start_ns: int) -> None:
        sleep_until(start_ns)
        runner.start(job.api.locustfile_users, spawn_rate=job.api.locustfile_users)
        sleep_until(start_ns + to_ns(job.duration))
        runner.stop()
        print_stats(runner.stats, current=False)
        print_error_report(runner.stats)

    for message in process.parent:
        if "start_ns" in message:
            gevent.spawn(run, message["start_ns"])
