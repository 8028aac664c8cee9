"""Which contracts are still drafts, and so may be corrected without a break or an approval.

A draft has only ever been observed. No record was published under it, so no consumer can have
come to rely on it. `mode: observe` alone does not show that, since an enforced contract can be
switched to it. Two things do:

- The version. The gate lets a contract return to `observe` only at 2.0.0 or later, and never lets
  a version fall. This holds even where there is no history to read, as in a shallow clone.
- Its past, wherever that is known: git's history, the releases, and what relays accepted. Whoever
  loads an old version from one of these sets `Contract.was_enforced`.
"""

from enforcer.contract.contract import Contract
from enforcer.contract.values import version_key

PAST_DRAFTS = "2.0.0"  # the lowest version that is never a draft's


def is_draft(contract: Contract) -> bool:
    """`paused` counts as enforced, since producers move to ingress under it."""
    spec = contract.spec
    is_early = version_key(spec.version) < version_key(PAST_DRAFTS)
    return spec.mode == "observe" and is_early and not contract.was_enforced


def corrects_schema(old: Contract, new: Contract) -> bool:
    """Whether `new` may have any schema, because that of `old` was only a draft's guess.

    A file outside the contract's folder is no guess but the producer's own. To edit it changes
    what is written to the topic, which consumers read whether or not it is enforced.
    """
    before, after = old.spec, new.spec
    is_linked = any(name.startswith("..") for name in before.schema_)
    is_same = (before.schema_, before.root) == (after.schema_, after.root)
    return is_draft(old) and not (is_linked and is_same)
