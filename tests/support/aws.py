"""Variables under which AWS's libraries can reach nothing but loopback."""

import os


def isolate_aws(monkeypatch, folder, endpoint):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_REGION": "eu-west-1",
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-credentials"),
        "BOTO_CONFIG": str(folder / "no-boto"),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
