"""What traffic flows: how much, to which keys, and of what kind."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from cachelab.errors import InputError
from cachelab.spec.base import Duration, Model

MAX_KEYS = 1_000_000
MAX_RATE = 500_000
MAX_VALUE_BYTES = 1_000_000
MAX_DATA_BYTES = 4_000_000_000

Weight = Annotated[float, Field(ge=0, le=1e9, allow_inf_nan=False)]
Factor = Annotated[float, Field(ge=0, le=1000, allow_inf_nan=False)]


class Mix(Model):
    """Relative weights of the kinds of request. They need not add up to anything."""

    read: Weight = 0
    """Read one key."""
    multi_get: Weight = 0
    """Read `multi_get_keys` keys in one request."""
    absent_read: Weight = 0
    """Read a key that does not exist yet. Inserts create these keys later."""
    update: Weight = 0
    """Give a key a new value."""
    insert: Weight = 0
    """Create a new key."""
    delete: Weight = 0
    """Delete a key. A later update brings it back."""
    aborted_write: Weight = 0
    """A write that the service rolls back, whose value nobody may ever see."""
    sql_write: Weight = 0
    """An update made directly in Postgres, behind the service's back."""
    sql_delete: Weight = 0
    """A delete made directly in Postgres."""

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if not any(self.model_dump().values()):
            raise ValueError("the mix needs at least one weight above 0")
        return self


class Step(Model):
    """A lasting change of rate."""

    at: Duration
    """When, from the start of the load."""
    times: Factor
    """The rate from then on, as a multiple of `rate`."""


class Spike(Model):
    """A passing change of rate."""

    model_config = ConfigDict(serialize_by_alias=True)

    at: Duration
    """When, from the start of the load."""
    lasts: Duration = Field(alias="for", gt=timedelta(0))
    """For how long."""
    times: Factor
    """Multiplies whatever the rate would otherwise be."""


class Probes(Model):
    """Writes to keys of the prober's own, each followed until every instance serves it."""

    rate: float = Field(20, ge=0, le=500)
    """Probe writes per second. 0 turns probes off, and no window is measured."""
    max_polls_per_s: float = Field(2000, ge=1, le=50_000)
    """Polling of open windows thins out to stay near this, over all instances."""
    give_up_after: Duration = Field(timedelta(seconds=30), gt=timedelta(0), le=timedelta(minutes=5))
    """A window still open after this long is left without an upper bound."""
    grace: Duration = Field(timedelta(seconds=3), le=timedelta(minutes=5))
    """How long open windows may take to close once the load has ended."""


class Workload(Model):
    """A traffic profile."""

    description: str = ""
    """One line, shown by `cachelab list`."""
    rate: float = Field(1000, gt=0, le=MAX_RATE)
    """Requests per second over all regions. Steps and spikes scale with it."""
    keys: int = Field(2000, ge=1, le=MAX_KEYS)
    """How many keys exist when the load starts."""
    zipf: float = Field(1.0, ge=0, le=5)
    """The n-th hottest key is asked for in proportion to 1 / n ** zipf. 0 is uniform."""
    hot_key_share: float | None = Field(None, gt=0, le=1)
    """The share of requests that go to the hottest key. The others follow `zipf`."""
    value_bytes: int = Field(100, ge=1, le=MAX_VALUE_BYTES)
    """The size of a value. It is never shorter than its token, about 20 bytes."""
    regions: dict[str, Weight] = Field({})
    """Relative weights by region name. Empty means even; otherwise one left out gets no load."""
    mix: Mix = Mix(read=99, update=1)
    """What is asked for."""
    multi_get_keys: int = Field(10, ge=1, le=500)
    """Keys drawn for a multi-get. One drawn twice is asked for once."""
    scanned_keys: int = Field(0, ge=0, exclude_if=lambda count: not count)
    """So many of the `keys` are left to multi-gets, which then read those alone, and evenly."""
    burst: int = Field(1, ge=1, le=1000)
    """Requests that one session sends at the same instant. `rate` counts each of them."""
    steps: list[Step] = Field([], max_length=1000)
    """Lasting changes of rate."""
    spikes: list[Spike] = Field([], max_length=1000)
    """Passing changes of rate."""
    sessions: int = Field(100, ge=1, le=100_000)
    """Clients per region, for the read-your-writes and monotonic-read metrics."""
    # Docker's port forwarder takes six descriptors a connection, and exits if it runs out.
    max_in_flight: int = Field(3000, ge=1, le=20_000)
    """Unanswered requests per app instance. Past it, a request is recorded as not sent."""
    timeout: Duration = Field(timedelta(seconds=5), gt=timedelta(0), le=timedelta(minutes=5))
    """How long a request waits for its reply."""
    probes: Probes = Probes()
    """How staleness windows are measured."""

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if self.regions and not any(self.regions.values()):
            raise ValueError("`regions` needs at least one weight above 0")
        if len({step.at for step in self.steps}) < len(self.steps):
            raise ValueError("two steps have the same `at`")
        if self.scanned_keys >= self.keys:
            raise ValueError("`scanned_keys` must leave some of the `keys` for other requests")
        if self.keys * self.value_bytes > MAX_DATA_BYTES:
            raise ValueError(f"`keys` times `value_bytes` is over {MAX_DATA_BYTES:,} bytes")
        if (peak := max(rate for _, rate in self.rate_changes())) > MAX_RATE:
            raise ValueError(f"steps and spikes reach {peak:,.0f}/s; the limit is {MAX_RATE:,}/s")
        return self

    def rate_changes(self) -> list[tuple[timedelta, float]]:
        """Each moment at which the rate may change, from 0 on, with the rate from then."""
        steps = sorted(self.steps, key=lambda step: step.at)
        moments = {timedelta(0), *(step.at for step in steps)}
        moments.update(at for spike in self.spikes for at in (spike.at, spike.at + spike.lasts))
        changes = []
        for moment in sorted(moments):
            times = next((step.times for step in reversed(steps) if step.at <= moment), 1.0)
            for spike in self.spikes:
                if spike.at <= moment < spike.at + spike.lasts:
                    times *= spike.times
            changes.append((moment, self.rate * times))
        return changes

    def region_shares(self, regions: Sequence[str]) -> dict[str, float]:
        """Each of a lab's regions with its share of the load."""
        if unknown := sorted(self.regions.keys() - set(regions)):
            raise InputError(
                f"the workload sends load to {', '.join(unknown)}, "
                f"but the service runs only in {', '.join(regions)}"
            )
        weights = self.regions or dict.fromkeys(regions, 1.0)
        return {region: weights.get(region, 0) / sum(weights.values()) for region in regions}
