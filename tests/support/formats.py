"""Small JSON and Protobuf contracts, made in memory."""

import json
from datetime import datetime, timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from enforcer.contract.loading import load_bundle
from enforcer.judge.judge import ContractJudge
from enforcer.judge.validation import compile_problems
from tests.support import orders

SUFFIXES = {"avro": ".avsc", "json": ".json", "protobuf": ".proto"}
DRAFT_2020 = "https://json-schema.org/draft/2020-12/schema"
EPOCH = datetime(1970, 1, 1)


def obj(*required: str, closed: bool = False, **properties) -> dict:
    """A property is given as its schema, or as the name of its type."""
    spelt = {k: {"type": v} if isinstance(v, str | list) else v for k, v in properties.items()}
    schema = {"type": "object", "properties": spelt, "required": list(required)}
    return schema | ({"additionalProperties": False} if closed else {})


def proto(body: str, *imports: str, syntax: str = "proto3") -> str:
    lines = [f'syntax = "{syntax}";', "package shop;", *(f'import "{one}";' for one in imports)]
    return "\n".join([*lines, body]) + "\n"


def files_of(format: str, own, /, *, files=(), history=(), **clauses) -> dict[str, str]:
    """`files` come before the schema, by name."""
    name = f"s{SUFFIXES[format]}"
    earlier = {f"h{i}{SUFFIXES[format]}": old for i, old in enumerate(history)}
    document = {
        "enforcer": 1,
        "contract": "c",
        "version": "1.0.0",
        "owner": "team-a",
        "topics": {"ingress": "c.in", "published": "c"},
        "format": format,
        "wire": "bare",
        "schema": [*files, name] if files else name,
        "history": list(earlier),
        **clauses,
    }
    texts = {"contract.yaml": document, **dict(files), name: own, **earlier}
    return {k: v if isinstance(v, str) else json.dumps(v, indent=1) for k, v in texts.items()}


def contract_of(format: str, own, /, **clauses):
    return load_bundle(files_of(format, own, **clauses), check=compile_problems)


def judge_of(format: str, own, /, **clauses) -> ContractJudge:
    return ContractJudge(contract_of(format, own, **clauses), mask_key=b"k")


def found(judge: ContractJudge, value) -> list[tuple[str, str]]:
    """Each violation's rule and path. What is not bytes is sent as JSON."""
    body = value if isinstance(value, bytes) else json.dumps(value).encode()
    return [(one.rule, one.path) for one in judge.judge(body, None, None, 0).violations]


def order_schema(format: str) -> str:
    return (orders.REFERENCE / "orders" / f"orders{SUFFIXES[format]}").read_text()


def write_order_contract(directory: Path, name: str, format: str, **clauses) -> Path:
    """The reference contract, with its schema in that format."""
    schema = f"orders{SUFFIXES[format]}"
    (directory / name).mkdir(parents=True, exist_ok=True)
    (directory / name / schema).write_text(order_schema(format))
    return orders.write_contract(directory, name, **{"format": format, "schema": schema, **clauses})


def plain_order(order: dict) -> dict:
    """One of `orders.orders`, as JSON and Protobuf's JSON have it."""
    times = {
        name: f"{EPOCH + timedelta(milliseconds=order[name]):%Y-%m-%dT%H:%M:%S.%f}"[:-3] + "Z"
        for name in ("placed_at", "shipped_at")
        if order[name] is not None
    }
    return order | times | {"total": float(order["total"])}


def message_class(schema: str, name: str = "shop.Order", **imports: str):
    """From protoc and the library alone, as a producer's generated class is."""
    from google.protobuf import message_factory

    pool = _pool(schema, tuple(imports.items()))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


@cache
def _pool(schema: str, imports: tuple):
    from google.protobuf import descriptor_pb2, descriptor_pool
    from grpc_tools import protoc

    with TemporaryDirectory() as folder:
        for file, text in (("main.proto", schema), *imports):
            Path(folder, file).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, file).write_text(text)
        included = [f"-I{folder}", f"-I{Path(protoc.__file__).parent / '_proto'}"]
        if "buf/validate/validate.proto" in schema:
            from protovalidate import ViolationPb

            given = descriptor_pb2.FileDescriptorSet()
            given.file.add().ParseFromString(ViolationPb.desc().file.proto.to_binary())
            for name in given.file[0].dependency:
                module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
                given.file.add().ParseFromString(module.DESCRIPTOR.serialized_pb)
            Path(folder, "given").write_bytes(given.SerializeToString())
            included.append(f"--descriptor_set_in={folder}/given")
        assert not protoc.main(["", *included, "--include_imports", f"-o{folder}/o", "main.proto"])
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "o").read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    return pool


def message(cls, value: dict):
    from google.protobuf import json_format

    return json_format.ParseDict(value, cls())


def order_body(format: str, order: dict) -> bytes:
    if format == "avro":
        return orders.encode(order)
    if format == "json":
        return json.dumps(plain_order(order), separators=(",", ":")).encode()
    return message(message_class(order_schema(format)), plain_order(order)).SerializeToString()


def prefix(format: str, schema_id: int) -> bytes:
    """Confluent's, for the first message where it is Protobuf."""
    return b"\0" + schema_id.to_bytes(4) + b"\0" * (format == "protobuf")


def register(registry_url: str, subject: str, format: str, text: str | None = None) -> int:
    """The reference schema, unless another is given."""
    if format == "avro":
        return orders.register(registry_url, subject, text and json.loads(text))
    body = {"schema": text or order_schema(format), "schemaType": format.upper()}
    response = httpx.post(f"{registry_url}/subjects/{subject}/versions", json=body, timeout=60)
    return response.raise_for_status().json()["id"]
