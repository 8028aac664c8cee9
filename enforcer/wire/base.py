"""What every framing provides."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from typing import Literal, NamedTuple, TypeAlias

Part: TypeAlias = Literal["value", "key"]
Headers: TypeAlias = list[tuple[str, bytes | None]]
SchemaId: TypeAlias = int | str  # a registry's id or UUID, or a fingerprint in hex


class Rooted(NamedTuple):
    """One type among the several of a registered schema, as Protobuf's framings name it."""

    id: SchemaId
    root: Hashable  # only `Format.parse` looks inside

    def __str__(self) -> str:
        return str(self.id)


class Carried(NamedTuple):
    """A schema that the record itself holds."""

    id: str  # a digest of `text`
    text: bytes

    def __str__(self) -> str:
        return self.id


SchemaRef: TypeAlias = SchemaId | Rooted | Carried


def id_of(ref: SchemaRef) -> SchemaId:
    """What to ask the registry for."""
    return ref.id if isinstance(ref, Rooted | Carried) else ref


class Frame(NamedTuple):
    ref: SchemaRef | None  # None stands for the contract's current schema
    start: int = 0  # of the body, which runs to the end and is not copied
    inflated: bytes | None = None  # a compressed body, inflated within a bound; `start` is then 0

    def body(self, data: bytes) -> bytes:
        return data[self.start :] if self.inflated is None else self.inflated


class Located(NamedTuple):
    """Where a record carries its schema. Any other record with the same `shared` bytes does too."""

    ref: Carried | None  # None stands for the contract's current schema
    start: int  # where a scan may begin, past what is already read
    shared: bytes  # all before `start`; or if that is 0, the record's last bytes or none


class Misframed(NamedTuple):
    expected: str
    header: bytes | None = None  # where a header is at fault, and not the key or value


class Wire(ABC):
    """Stateless, and it never raises on a record's bytes.

    The judge remembers frames, so that a good record costs no call. So a frame that is not
    inflated must follow from the bytes before `start` alone, unless one of `id_headers` is there.
    """

    name: str
    uses_registry = True  # otherwise a ref is None, or the fingerprint of a listed schema
    has_subjects = True  # its schemas are in the registry that --registry names
    carries_schema = False  # a ref is `Carried`, and `locate` finds it

    def id_headers(self, part: Part) -> tuple[str, ...]:
        """The headers that can name the schema. A lone one must decide the frame by itself."""
        return ()

    def locate(self, data: bytes) -> Located:
        raise NotImplementedError

    @abstractmethod
    def unframe(self, data: bytes, headers: Headers | None, part: Part) -> Frame | Misframed: ...

    @abstractmethod
    def frame(self, ref: SchemaRef | None, body: bytes) -> bytes:
        """The key or value for this body, in a form that needs no header."""

    def lead_in(self, root: Hashable) -> bytes:
        """What goes before a body of that type, even where headers name its schema."""
        return b""

    def reframe(self, data: bytes, body: bytes) -> bytes:
        """The uncompressed value for this body, with the schema that a compressed value names."""
        frame = self.unframe(data, None, "value")
        assert isinstance(frame, Frame)
        return self.frame(frame.ref, body)
