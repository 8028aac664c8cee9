"""AWS Glue's schema registry. It has no references and no subjects, only versions by UUID."""

from functools import cache

from enforcer import aws
from enforcer.registry.errors import RegistryUnavailable
from enforcer.registry.resolver import Resolver
from enforcer.registry.schemas import Reference, Stored

TIMEOUT_SECONDS = 5
TRIES = 2
_NEEDED_FOR = "`wire: glue`"


class GlueSource:
    """A SchemaSource."""

    def __init__(self) -> None:
        session = aws.session(_NEEDED_FOR)
        self._errors = aws.library("botocore.exceptions", _NEEDED_FOR)
        config = aws.library("botocore.config", _NEEDED_FOR).Config(
            connect_timeout=TIMEOUT_SECONDS,
            read_timeout=TIMEOUT_SECONDS,
            retries={"mode": "standard", "total_max_attempts": TRIES},
        )
        try:
            if session.get_credentials() is None:  # a client made now would never look again
                raise self._errors.NoCredentialsError
            self._client = session.client("glue", config=config)
        except (self._errors.BotoCoreError, self._errors.ClientError, ValueError) as error:
            raise _unavailable(error) from None

    def schema_by_id(self, ref: int | str, subject: str | None) -> Stored | None:
        try:
            found = self._client.get_schema_version(SchemaVersionId=ref)
        except self._client.exceptions.EntityNotFoundException:
            return None
        except (self._errors.BotoCoreError, self._errors.ClientError) as error:
            raise _unavailable(error) from None
        return Stored.model_validate(
            {"schema": found.get("SchemaDefinition", ""), "schemaType": found.get("DataFormat")}
        )

    def referenced_schema(self, reference: Reference) -> Stored | None:
        return None


@cache
def glue() -> Resolver:
    """One for the process, as its settings are the process's."""
    return Resolver(GlueSource())


def _unavailable(error: Exception) -> RegistryUnavailable:
    return RegistryUnavailable(
        f"cannot read from AWS Glue's schema registry ({' '.join(str(error).split())[:300]}). "
        "Check AWS_REGION, the credentials, and the right to glue:GetSchemaVersion"
    )
