"""Baselines and reports that have no room end in one message, and damage nothing."""

import shutil

import pytest

from tests.gate.test_released import RELEASED

SCRIPT = """
cp -r run small/run; cp same.json other.json small; cat /dev/zero > small/filler 2> /dev/null
find small -type f | sort | xargs cksum > before
for name in new same other; do
    cachelab baseline --from gate --baseline small/$name.json; echo $?
done
cachelab report small/run; echo $?
find small -type f | sort | xargs cksum > after
"""


@pytest.mark.servers
def test_a_full_disk_is_named_and_leaves_every_file_as_it_was(tmp_path, on_small_disk):
    baseline = (RELEASED / "baseline.json").read_text()
    shutil.copytree(RELEASED / "run", tmp_path / "run")
    (tmp_path / "run/junit.xml").write_text("an earlier report")
    (tmp_path / "gate").mkdir()
    (tmp_path / "gate/candidate-baseline.json").write_text(baseline)
    (tmp_path / "same.json").write_text(baseline)
    (tmp_path / "other.json").write_text(baseline.replace('"steady"', '"other"'))

    end = on_small_disk("2m", SCRIPT.strip())

    assert end.stderr.splitlines() == [
        f"cachelab: cannot write small/{name}: No space left on device"
        for name in ("new.json", "same.json", "other.json", "run/junit.xml")
    ]
    assert end.stdout.split() == ["3"] * 4
    assert "small/same.json" in (tmp_path / "before").read_text()
    assert (tmp_path / "after").read_text() == (tmp_path / "before").read_text()
