"""The definitions of docs/metrics.md, for one key, as slowly and plainly as possible."""

from math import inf


def judge_key(rows):
    """Each `ok` read's and final's staleness (None: a phantom), and the key's other offences."""
    initial = {"value": None, "start_ns": -inf, "end_ns": -inf, "outcome": "ok", "lost_ns": None}
    writes = [initial, *(r for r in rows if r["op"] == "write" and r["outcome"] != "fail")]
    reads = [r for r in rows if r["op"] == "read" and r["outcome"] == "ok"]
    finals = [r for r in rows if r["op"] == "final" and r["outcome"] == "ok"]

    def settled(write):
        if write["outcome"] == "ok":
            return write["end_ns"]
        if any(other is not write and other["value"] == write["value"] for other in writes):
            return inf
        seen = [r["end_ns"] for r in reads if r["value"] == write["value"]]
        return min((end for end in seen if end >= write["start_ns"]), default=inf)

    def lost(write):
        return inf if write["lost_ns"] is None else write["lost_ns"]

    def sources(read):
        return [
            w for w in writes if w["value"] == read["value"] and w["start_ns"] <= read["end_ns"]
        ]

    def outdated(source, read):
        later = [w for w in writes if w["start_ns"] > settled(source) and read["end_ns"] < lost(w)]
        return min([lost(source), *map(settled, later)])

    def staleness(read):
        if not sources(read):
            return None
        return max(0, read["start_ns"] - max(outdated(source, read) for source in sources(read)))

    def finished_before(read, operations):
        return [
            other
            for other in operations
            if read["client"] is not None
            and other.get("client") == read["client"]
            and other["outcome"] == "ok"
            and other["end_ns"] < read["start_ns"]
        ]

    def older_than(read, newer):
        pairs = [(old, new) for old in sources(read) for new in newer]
        return bool(pairs) and all(settled(old) < new["start_ns"] for old, new in pairs)

    def stuck(read):
        if finals:
            return read["value"] != max(finals, key=lambda row: row["end_ns"])["value"]
        return bool(staleness(read))

    return {
        "staleness": [(r["op"], r["start_ns"], r["end_ns"], staleness(r)) for r in reads + finals],
        "read_your_writes_violations": [
            r for r in reads if any(older_than(r, [w]) for w in finished_before(r, writes))
        ],
        "monotonic_read_violations": [
            r for r in reads if any(older_than(r, sources(p)) for p in finished_before(r, reads))
        ],
        "stuck_keys": any(stuck(r) for r in reads if r["source"] == "sweep"),
        "wrong_finals": any(staleness(row) != 0 for row in finals),
        "lost_writes": sum(w["outcome"] == "ok" and w["lost_ns"] is not None for w in writes),
    }
