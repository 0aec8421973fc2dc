"""Which of a standing lab's faults a run takes for its own."""

from types import SimpleNamespace

from cachelab.history.folder import RunFolder
from cachelab.history.manifest import Failover, FaultRecord
from cachelab.lab.effects import Effects
from cachelab.lab.lifecycle import blank_state
from cachelab.runner.description import describe
from cachelab.runner.experiment import Options, load_experiment
from cachelab.runner.logbook import Logbook


def test_a_fault_whose_heal_was_cut_short_is_no_part_of_later_runs(tmp_path):
    experiment = load_experiment("steady", Options())
    state = blank_state("standing", experiment.topology, "process")
    for name in ("half-healed", "held"):
        state.faults[name] = FaultRecord(kind="kill", description=name, start_ns=1)
    for name in ("virginia-db-1", "frankfurt-db-1"):
        state.failovers.append(Failover(old_primary=name, new_primary="any", promoted_ns=1))
    state.effects["held"], state.shard(1).deposed = Effects(), "frankfurt-db-1"
    lab = SimpleNamespace(state=state)
    logbook = Logbook(lab, RunFolder(tmp_path), describe(experiment, "process"), {})
    state.effects, state.shard(1).deposed = {}, None  # a heal in mid-run that is cut short too
    logbook.update()
    assert [it.description for it in logbook.manifest.faults] == ["held"]
    assert [it.old_primary for it in logbook.manifest.failovers] == ["frankfurt-db-1"]
