"""The mistakes that `views` can have."""

from collections.abc import Iterator

from enforcer.contract.contract import Contract
from enforcer.contract.model import header_path
from enforcer.contract.problems import Keys
from enforcer.contract.validation.clauses import schema_faults
from enforcer.contract.validation.model_errors import Fault
from enforcer.schema.paths import PathError, resolve
from enforcer.text.spelling import suggestion


def view_name_faults(contract: Contract) -> Iterator[Fault]:
    """Paths and views that don't exist. No view's clauses can be derived while there is one."""
    spec = contract.spec
    masked = spec.own_masked_paths
    for name, view in spec.views.items():
        for index, path in enumerate(view.unmask):
            keys: Keys = ("views", name, "unmask", index)
            if path not in masked:
                hint = suggestion(path, masked) or "; write the path as its `mask` has it"
                yield Fault(keys, f"the contract has no mask on {path}{hint}", "field")
            elif path in view.mask:
                yield Fault(keys, f"{path} is in this view's `mask` too; keep one", "field")
        for path in view.mask:
            try:
                if not spec.header_at(path):
                    resolve(contract.schema.parsed, path)
            except PathError as error:
                is_header = path.startswith(header_path(""))
                why = "list that header under `headers` first" if is_header else str(error)
                yield Fault(("views", name, "mask", path), why, "field")
    for name, consumer in spec.consumers.items():
        if consumer.view is not None and consumer.view not in spec.views:
            why = f"the contract has no view {consumer.view}{suggestion(consumer.view, spec.views)}"
            yield Fault(("consumers", name, "view"), why)


def view_mask_faults(contract: Contract) -> Iterator[Fault]:
    """For a contract that is sound without its views."""
    for name, view in contract.views.items():
        for fault in schema_faults(view):
            keys = view.keys_in_file(fault.keys)
            if keys[0] == "views":
                yield fault._replace(keys=keys)
            else:
                yield fault._replace(keys=("views", name))
        for index, path in enumerate(contract.spec.views[name].unmask):
            if path in contract.spec.fields and view.mask_of(path):
                why = f"another mask covers {path} too, so it would stay masked; unmask that one"
                yield Fault(("views", name, "unmask", index), why, "field")
