"""The lineage of contracts as a Mermaid flowchart.

The loader has limited names and topics to letters, digits, ., _ and -, so only paths are escaped.
Names are not used as node ids, where Mermaid gives `end` and `--` a meaning.
"""

import re

from enforcer.contract.catalog import Catalog
from enforcer.contract.visibility import Copy, visibility

MOST_PATHS_SHOWN = 12


def mermaid_graph(catalog: Catalog) -> str:
    ids = {name: f"c{index}" for index, name in enumerate(catalog.contracts)}
    consumers: dict[tuple[str, str], str] = {}
    nodes, edges = [], []

    def contract_id(name: str) -> str:
        if name not in ids:
            ids[name] = f"c{len(ids)}"
            nodes.append(f'{ids[name]}["{name}<br/>not loaded"]')
        return ids[name]

    for name, contract in catalog.contracts.items():
        spec = contract.spec
        facts = filter(None, (spec.owner, spec.layer, spec.deprecated and "deprecated"))
        paths, (published, *others), _ = visibility(contract)
        label = f"{name} {spec.version}<br/>{', '.join(map(str, facts))}{_forms(published)}"
        nodes.append(f'{ids[name]}["{label}"]')
        sources: dict[str | None, str] = {None: ids[name]}
        for copy in others:
            node, label = f"t{len(nodes)}", f"{copy.title}<br/>{copy.topic}{_forms(copy)}"
            if copy.view:
                sources[copy.view] = node
                nodes.append(f'{node}[["{label}"]]')
                edges.append(f"{ids[name]} --> {node}")
            elif paths and spec.mode != "observe":
                nodes.append(f'{node}[("{label}")]')
                edges.append(f"{ids[name]} -. raw copy .- {node}")
        edges += [f"{contract_id(parent)} --> {ids[name]}" for parent in spec.upstream]
        referenced = {clause.referenced[0] for clause in spec.fields.values() if clause.referenced}
        edges += [f"{ids[name]} -. references .-> {contract_id(p)}" for p in sorted(referenced)]
        for reader, entry in spec.consumers.items():
            key = (reader, entry.team)
            if key not in consumers:
                consumers[key] = f"r{len(consumers)}"
                nodes.append(f'{consumers[key]}(["{reader}<br/>{entry.team}"])')
            edges.append(f"{sources[entry.view]} --> {consumers[key]}")
    return "\n  ".join(["flowchart LR", *nodes, *edges]) + "\n"


def _forms(copy: Copy) -> str:
    """What is in clear comes first, so that it is the last to be left out."""
    forms = sorted(copy.forms.items(), key=lambda item: item[1] != "clear")
    lines = [f"{_escaped(path or 'the value')}: {form}" for path, form in forms[:MOST_PATHS_SHOWN]]
    if len(forms) > len(lines):
        lines.append(f"and {len(forms) - len(lines):,} more")
    return "".join(f"<br/>{line}" for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"[^\w. -]", lambda match: f"#{ord(match[0])};", text)
