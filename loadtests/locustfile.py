"""The Locust user behind every workload in this folder. cachelab starts it, one per worker.

An ordinary user waits for each reply before it sends again, so a stalled service gets less load
and a stampede stays hidden. This one follows a schedule, on as many connections as that takes.
"""

from locust import User, task
from locust.exception import StopUser

from cachelab.traffic.generator.crew import Shift


class OpenLoopUser(User):
    """Sends one worker's share of the schedule, and stops."""

    environment: Shift

    @task
    def follow_schedule(self) -> None:
        self.environment.work()
        raise StopUser
