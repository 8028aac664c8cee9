"""An OAuth token endpoint on loopback, for the client credentials grant."""

import base64
import json
import time

from tests.support.stub_registry import StubRegistry

CLIENT, SECRET = "relay", "issuer-test-secret"


class TokenIssuer(StubRegistry):
    """Its tokens are unsigned JWTs that last `seconds`."""

    media_type = "application/json"

    def __init__(self, seconds=3600):
        super().__init__()
        self.seconds = seconds
        self.tokens: list[str] = []
        self.forms: list[bytes] = []
        self.override = self._grant

    def until_now_expired(self):
        """A condition that holds once every token issued so far has ended."""
        end = time.time() + self.seconds
        return lambda: time.time() > end

    def _grant(self, request):
        basic = base64.b64encode(f"{CLIENT}:{SECRET}".encode()).decode()
        self.forms.append(request.body)
        if self.down:
            return request.reply(503, b"")
        if request.headers["Authorization"] != f"Basic {basic}":
            return request.reply(401, {"error": "invalid_client"})
        claims = {"sub": CLIENT, "exp": int(time.time()) + self.seconds, "jti": len(self.tokens)}
        parts = (json.dumps({"alg": "none"}), json.dumps(claims), "unsigned")
        encoded = (base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)
        self.tokens.append(".".join(encoded))
        return request.reply(200, {"access_token": self.tokens[-1], "expires_in": self.seconds})
