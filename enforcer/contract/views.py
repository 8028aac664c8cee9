"""A view's clauses: the contract's own, with the view's topic, masks and retention.

Whatever holds for a contract's masks and its published topic thus holds for a view's, through the
same code.
"""

from collections.abc import Mapping
from typing import Any

from enforcer.contract.model import ContractSpec, FieldSpec, header_path
from enforcer.contract.problems import Keys


def with_views_pii(spec: ContractSpec) -> ContractSpec:
    """A value that any view masks is `pii`, as one that the published topic masks is."""
    own = set(spec.own_masked_paths)
    masked = (path for view in spec.views.values() for path in view.mask if path not in own)
    return _amended(spec, {path: {"pii": True} for path in masked})


def view_spec(spec: ContractSpec, name: str) -> ContractSpec:
    view = spec.views[name]
    terms: dict[str, dict[str, Any]] = {path: {"mask": None, "pii": True} for path in view.unmask}
    terms |= {path: {"mask": mask} for path, mask in view.mask.items()}
    kept = view.retention or spec.retention.published
    return _amended(spec, terms).model_copy(
        update={
            "topics": spec.topics.model_copy(update={"published": view.topic}),
            "retention": spec.retention.model_copy(update={"published": kept}),
            "views": {},
        }
    )


def keys_in_file(spec: ContractSpec, name: str, keys: Keys) -> Keys:
    """Where the file says what `view_spec` has at these keys."""
    view = spec.views[name]
    if keys[:2] == ("topics", "published"):
        return "views", name, "topic"
    if keys[:1] == ("retention",) and view.retention:
        return "views", name, "retention"
    if keys[:1] not in (("fields",), ("headers",)):
        return keys
    if len(keys) == 1:
        return "views", name
    path = str(keys[1]) if keys[0] == "fields" else header_path(str(keys[1]))
    if path in view.mask and keys[2:] in ((), ("mask",), ("pii",)):
        return "views", name, "mask", path
    if path in view.unmask and keys[2:] in ((), ("mask",)):
        return "views", name, "unmask", view.unmask.index(path)
    return keys


def _amended(spec: ContractSpec, terms: Mapping[str, dict[str, Any]]) -> ContractSpec:
    if not terms:
        return spec
    fields, headers = dict(spec.fields), dict(spec.headers)
    for path, update in terms.items():
        if header := spec.header_at(path):
            headers[path.removeprefix(header_path(""))] = header.model_copy(update=update)
        else:
            fields[path] = fields.get(path, FieldSpec()).model_copy(update=update)
    return spec.model_copy(update={"fields": fields, "headers": headers})
