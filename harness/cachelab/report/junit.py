"""JUnit XML: a suite for each scenario, and a case for each invariant and figure."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from cachelab.report.outline import Outline, Standing, printable

# Inconclusive is an error and not a skip, so that no CI shows it green.
_TAGS: dict[Standing, str] = {
    "fail": "failure",
    "inconclusive": "error",
    "known": "skipped",
    "skipped": "skipped",
}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(outlines: Sequence[Outline]) -> str:
    """The whole document."""
    root = Element("testsuites", name="cachelab")
    for outline in outlines:
        suite = SubElement(root, "testsuite", name=printable(outline.name))
        findings = list(outline.findings)
        if worst := outline.worst_run:
            findings += [f"Worst run: {worst.path}", f"Repeat it: {worst.command}"]
        _add_case(suite, "verdict", outline.verdict, findings + outline.notes)
        for table in outline.tables:
            for row in table.rows:
                if row.standing != "neutral":
                    _add_case(suite, row.name, row.standing, [row.sentence])
    for element in (root, *root):
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    indent(root)
    return f"""<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n"""


def _add_case(suite: Element, name: str, standing: Standing, lines: list[str]) -> None:
    lines = [printable(line) for line in lines] or [standing]
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=printable(name))
    if tag := _TAGS.get(standing):
        SubElement(case, tag, message=lines[0]).text = "\n".join(lines)
    else:
        SubElement(case, "system-out").text = "\n".join(lines)
