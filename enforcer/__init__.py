"""Makes data contracts on Kafka binding."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from enforcer.api import Judge
    from enforcer.contract.problems import ContractError
    from enforcer.errors import EnforcerError
    from enforcer.judge.verdict import Verdict, Violation
    from enforcer.registry.errors import RegistryUnavailable
    from enforcer.serializer import ContractViolation, Serializer

if find_spec("enforcer._cython") is None:
    raise ImportError(
        f"the modules in {__path__[0]} are not compiled for this Python. "
        "Run `make compiled` in the checkout, or install it with pip and run from elsewhere."
    )

__all__ = [
    "ContractError",
    "ContractViolation",
    "EnforcerError",
    "Judge",
    "RegistryUnavailable",
    "Serializer",
    "Verdict",
    "Violation",
]

# Loaded on first use, so that no command pays for importing what it doesn't need.
_MODULES = {
    "ContractError": "contract.problems",
    "ContractViolation": "serializer",
    "EnforcerError": "errors",
    "Judge": "api",
    "RegistryUnavailable": "registry.errors",
    "Serializer": "serializer",
    "Verdict": "judge.verdict",
    "Violation": "judge.verdict",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'enforcer' has no attribute {name!r}")
    return getattr(import_module(f"enforcer.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
