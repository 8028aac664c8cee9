"""Apicurio's own API, the only one that knows its global ids."""

import re
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, TypeAdapter, ValidationError

from enforcer.registry.errors import RegistryRefused, RegistryUnavailable
from enforcer.registry.http import Reply
from enforcer.registry.schemas import Reference, Stored
from enforcer.registry.transport import Transport
from enforcer.wire.apicurio import CONTENT_ID

CONFLUENT_API = re.compile(r"/apis/ccompat/v(\d+)$")
_OWN_API = "/../../registry/v2"
# A wrong path is a 404 too, by the name NotFoundException.
_ABSENT = ("ArtifactNotFoundException", "ContentNotFoundException", "VersionNotFoundException")


class _Reference(BaseModel):
    name: str
    groupId: str | None = None
    artifactId: str
    version: str | None = None


_REFERENCES = TypeAdapter(list[_Reference])


class ApicurioSource:
    """A SchemaSource. Its references carry a global id where others carry a version."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def schema_by_id(self, ref: int | str, subject: str | None) -> Stored | None:
        if isinstance(ref, int):
            path = f"/ids/globalIds/{ref}"
        else:
            path = f"/ids/contentIds/{ref.removeprefix(CONTENT_ID)}"
        content, listed = self._get(path), None
        if content is None or (listed := self._get(f"{path}/references")) is None:
            return None
        try:
            references = [self._pinned(one) for one in _REFERENCES.validate_python(listed.body)]
        except ValidationError:
            raise self._foreign(listed) from None
        text = content.content.decode(errors="replace")
        return Stored.model_validate({"schema": text, "references": references})

    def referenced_schema(self, reference: Reference) -> Stored | None:
        return self.schema_by_id(reference.version, None)

    def kind_of(self, ref: int | str) -> str | None:
        """Such as PROTOBUF. The answers about an id don't name it."""
        by = "globalId" if isinstance(ref, int) else "contentId"
        found = self._get(f"/search/artifacts?limit=1&{by}={str(ref).removeprefix(CONTENT_ID)}")
        artifacts: Any = found and found.get("artifacts")
        first = artifacts[0] if isinstance(artifacts, list) and artifacts else None
        return str(first.get("type")) if isinstance(first, dict) else None

    def lacks_rule(self, subject: str) -> bool:
        """True if Apicurio says that the subject has no compatibility rule of its own."""
        reply = self._transport.request("GET", f"{_rules(subject)}/COMPATIBILITY")
        return reply.status == 404 and reply.get("name") == "RuleNotFoundException"

    def exempt(self, subject: str) -> None:
        """Gives the subject a rule of NONE, which overrides the global rule."""
        rule = {"type": "COMPATIBILITY", "config": "NONE"}
        if self.lacks_rule(subject):
            reply = self._transport.request("POST", _rules(subject), rule)
        else:
            reply = self._transport.request("PUT", f"{_rules(subject)}/COMPATIBILITY", rule)
        if reply.status not in (200, 204):
            said = self._transport.describe(reply)
            message = f"the schema registry refused to set {subject} to NONE ({said})"
            raise RegistryRefused(message, reply.status)

    def _pinned(self, reference: _Reference) -> Reference:
        group, artifact = quote(reference.groupId or "default", ""), quote(reference.artifactId, "")
        version = f"/versions/{quote(reference.version, '')}" if reference.version else ""
        meta = self._get(f"/groups/{group}/artifacts/{artifact}{version}/meta")
        number = 0 if meta is None else meta.get("globalId")  # no schema has the id 0
        return Reference.model_validate(
            {"name": reference.name, "subject": reference.artifactId, "version": number}
        )

    def _get(self, path: str) -> Reply | None:
        if not CONFLUENT_API.search(self._transport.url):
            raise RegistryUnavailable(
                "`wire: apicurio` needs a --registry URL that ends in /apis/ccompat/v6 or "
                "/apis/ccompat/v7; Apicurio's own API is found beside it"
            )
        reply = self._transport.request("GET", _OWN_API + path)
        if reply.status == 404 and reply.get("name") in _ABSENT:
            return None
        if reply.status != 200:
            raise self._foreign(reply)
        return reply

    def _foreign(self, reply: Reply) -> RegistryUnavailable:
        return RegistryUnavailable(
            f"Apicurio's own API beside {self._transport.url} gave no usable answer "
            f"({self._transport.describe(reply)}). Check --registry and its credentials"
        )


def _rules(subject: str) -> str:
    return f"{_OWN_API}/groups/default/artifacts/{quote(subject, '')}/rules"
