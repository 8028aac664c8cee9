"""`--kafka-auth msk-iam`. librdkafka's own `aws_iam` mode makes a token that MSK won't take."""

from collections.abc import Mapping
from typing import Any

from enforcer import aws
from enforcer.errors import EnforcerError

_FLAG = "--kafka-auth msk-iam"
_SUPERSEDED = ("sasl.username", "sasl.password", "sasl.oauthbearer.method")


class MskIam:
    def __init__(self, properties: Mapping[str, str]) -> None:
        mechanisms = (properties.get(name) for name in ("sasl.mechanism", "sasl.mechanisms"))
        if clashing := [name for name in _SUPERSEDED if name in properties] or [
            f"sasl.mechanism={one}" for one in mechanisms if one not in (None, "OAUTHBEARER")
        ]:
            raise EnforcerError(f"{_FLAG} signs in by itself; remove {', '.join(clashing)}")
        self._signer = aws.library("aws_msk_iam_sasl_signer.MSKAuthTokenProvider", _FLAG)
        self._region = aws.session(_FLAG).region_name

    def defaults(self) -> dict[str, Any]:
        """For one new client. It signs once now, as the client would only time out in silence."""
        self._token("")
        return {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "OAUTHBEARER",
            "oauth_cb": self._token,
        }

    def _token(self, _config: str) -> tuple[str, float]:
        """The client calls this on a thread of its own, again before each token ends."""
        try:
            token, expires_ms = self._signer.generate_auth_token(self._region)
        except Exception as error:  # without credentials, the signer fails in several ways
            raise EnforcerError(
                f"{_FLAG} cannot sign a token ({error}). Check AWS's credentials: a role, "
                "AWS_PROFILE or AWS_ACCESS_KEY_ID"
            ) from None
        return token, expires_ms / 1000
