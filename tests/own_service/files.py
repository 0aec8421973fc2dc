"""Where the shop's topology, workload and scenario are."""

from pathlib import Path

SHOP, LIGHT, BRIEF = (Path(__file__).with_name(f"{it}.yaml") for it in ("shop", "light", "brief"))
