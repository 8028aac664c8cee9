"""Findings as text, JSON, GitHub annotations, JUnit XML or a pull-request comment.

File names and messages hold users' text. No format lets it start a line, a command or markup.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict
from xml.etree import ElementTree

from enforcer.gate.findings import SEVERITIES, Finding
from enforcer.gate.grouping import grouped
from enforcer.text.terminal import printable

# GitHub refuses a comment of more than 65,536 characters.
MAX_MARKDOWN_CHARACTERS = 60_000


def markdown_text(text: object) -> str:
    """Text that shows as itself in Markdown, also in a table, and mentions or links nothing."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&$!#]", r"\\\g<0>", printable(text))
    # GitHub finds mentions, issue numbers and bare links after it has parsed the escapes.
    return re.sub(r"@|#|:(?=/)|(?<=www)\.", "\\g<0>&#8203;", escaped, flags=re.IGNORECASE)


def summary(findings: Sequence[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    parts = [f"{counts[s]} {s}{'s' * (counts[s] > 1)}" for s in SEVERITIES if counts[s]]
    return ", ".join(parts) or "no findings"


def _with_consumers(finding: Finding) -> str:
    if not finding.consumers:
        return printable(finding.message)
    stop = "" if finding.message.endswith((".", "?")) else "."
    return printable(f"{finding.message}{stop} Affects {', '.join(finding.consumers)}.")


def _text(findings: Sequence[Finding], title: str) -> str:
    lines = []
    for finding in grouped(findings):
        place = f"{printable(finding.place)}: " if finding.place else ""
        severity = "" if finding.severity == "error" else f"{finding.severity}: "
        lines.append(f"{place}{printable(finding.rule)}: {severity}{_with_consumers(finding)}")
    return "\n".join([*lines, f"{title}: {summary(findings)}"])


def _json(findings: Sequence[Finding], title: str) -> str:
    return json.dumps({"findings": [asdict(finding) for finding in findings]}, indent=2)


def _github(findings: Sequence[Finding], title: str) -> str:
    lines = []
    for finding in grouped(findings):
        properties = {"file": finding.file, "line": finding.line, "title": finding.rule}
        listed = ",".join(
            f"{name}={printable(value).replace('%', '%25').replace(':', '%3A').replace(',', '%2C')}"
            for name, value in properties.items()
            if value
        )
        message = _with_consumers(finding).replace("%", "%25")
        lines.append(f"::{finding.severity} {listed}::{message}")
    return "\n".join([*lines, f"{title}: {summary(findings)}"])


def _junit(findings: Sequence[Finding], title: str) -> str:
    failures = sum(finding.severity == "error" for finding in findings)
    counts = {"tests": str(len(findings) or 1), "failures": str(failures), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", {"name": title, **counts})
    for finding in findings:
        name = " ".join(filter(None, [finding.rule, finding.path, finding.place]))
        case = ElementTree.SubElement(
            suite, "testcase", name=printable(name), classname=printable(finding.file or title)
        )
        if finding.file:
            case.set("file", printable(finding.file))
        if finding.line:
            case.set("line", str(finding.line))
        message = _with_consumers(finding)
        if finding.severity == "error":
            failure = {"message": message, "type": printable(finding.rule)}
            ElementTree.SubElement(case, "failure", failure).text = message
        else:
            ElementTree.SubElement(case, "system-out").text = f"{finding.severity}: {message}"
    if not findings:  # CI servers take a report without tests for a broken one
        ElementTree.SubElement(suite, "testcase", name="no findings", classname=title)
    ElementTree.indent(root)
    return str(ElementTree.tostring(root, encoding="us-ascii", xml_declaration=True), "ascii")


def _markdown(findings: Sequence[Finding], title: str) -> str:
    lines = [f"### {title}: {summary(findings)}"]
    if findings:
        lines += ["", "| Severity | Rule | Where | Finding | Consumers |", "|---|---|---|---|---|"]
    room = MAX_MARKDOWN_CHARACTERS
    gravest_first = sorted(
        grouped(findings), key=lambda finding: SEVERITIES.index(finding.severity)
    )
    for shown, finding in enumerate(gravest_first):
        cells = [finding.rule, finding.place, finding.message, ", ".join(finding.consumers)]
        row = f"| {' | '.join([finding.severity, *map(markdown_text, cells)])} |"
        room -= len(row) + 1
        if room < 0:
            lines += [
                "",
                f"{len(gravest_first) - shown} more did not fit. `--format json` lists all.",
            ]
            break
        lines.append(row)
    return "\n".join(lines)


FORMATS: dict[str, Callable[[Sequence[Finding], str], str]] = {
    "text": _text,
    "json": _json,
    "github": _github,
    "junit": _junit,
    "markdown": _markdown,
}


def render(findings: Sequence[Finding], output_format: str, title: str) -> str:
    """`title` names the command, as in "enforcer lint"."""
    return FORMATS[output_format](findings, title)
