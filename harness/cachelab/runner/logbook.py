"""Keeping a run's manifest in step with what happens to the lab."""

import time

from cachelab.history.folder import RunFolder
from cachelab.history.manifest import Manifest, Record
from cachelab.lab.lab import Lab
from cachelab.lab.state import LabState


class Logbook:
    """Takes faults from the lab's state, so it also sees those of another command."""

    def __init__(
        self, lab: Lab, folder: RunFolder, manifest: Manifest, versions: dict[str, str]
    ) -> None:
        self.manifest = manifest
        self._lab, self._folder = lab, folder
        self._opened_ns = time.monotonic_ns()
        self._followed = lab.state
        self._over = _no_longer_in_force(lab.state)
        self._toxiproxy_restarts = lab.state.toxiproxy_restarts
        self.update(versions=manifest.versions | versions)

    def active(self) -> list[str]:
        """The faults now in force."""
        state = self._lab.state
        return [state.faults[fault_id].description for fault_id in state.effects]

    def follow(self) -> None:
        """Cheap when nothing has changed."""
        if self._lab.state is not self._followed:
            self.update()

    def doubt(self, reason: str) -> None:
        """Record why the run cannot vouch."""
        self.update(doubts=[*self.manifest.doubts, reason])

    def update(self, **fields: object) -> None:
        """Rewrite the manifest with these fields, and the lab's latest faults."""
        state = self._followed = self._lab.state
        faults = [it for it in state.faults.values() if self._reaches_this_run(it, it.end_ns)]
        failovers = [
            it
            for it in state.failovers
            if self._reaches_this_run(it, it.fenced_ns and max(it.fenced_ns, it.promoted_ns))
        ]
        notes = []
        if state.toxiproxy_restarts > self._toxiproxy_restarts:
            notes = ["Toxiproxy stopped answering and was restarted, which reset every connection."]
        known = {"faults": faults, "failovers": failovers, "notes": notes}
        self.manifest = self.manifest.model_copy(update=known | fields)
        self._folder.write_manifest(self.manifest)

    def _reaches_this_run(self, record: Record, end_ns: int | None) -> bool:
        return record not in self._over if end_ns is None else end_ns > self._opened_ns


def _no_longer_in_force(state: LabState) -> list[Record]:
    """Faults and split brains. One whose heal failed or was interrupted has no end on record."""
    faults = [it for name, it in state.faults.items() if name not in state.effects]
    splits = [it for it in state.failovers if state.shard(it.shard).deposed != it.old_primary]
    return [*faults, *splits]
