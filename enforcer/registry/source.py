"""What the resolver needs from a place that keeps schemas."""

from typing import Protocol

from enforcer.registry.schemas import Reference, Stored


class SchemaSource(Protocol):
    """One space of ids, such as one context of one registry. Blocking, and safe from any thread.

    None means that the source itself said "no such schema", for which a producer is blamed.
    Anything less certain raises RegistryUnavailable, and an answer past our limit AnswerTooLarge.
    """

    def schema_by_id(self, ref: int | str, subject: str | None) -> Stored | None:
        """`ref` is a number of any width or a UUID. One that it could not have issued is absent."""

    def referenced_schema(self, reference: Reference) -> Stored | None:
        """Also one that was soft-deleted, as records may still depend on it."""
