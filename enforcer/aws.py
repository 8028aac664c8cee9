"""AWS's region and credentials, found in AWS's usual way. Its libraries are the extra `aws`."""

import os
from importlib import import_module
from typing import Any

from enforcer.errors import EnforcerError


def library(name: str, needed_for: str) -> Any:
    try:
        return import_module(name)
    except ImportError:
        raise EnforcerError(
            f"{needed_for} needs AWS's libraries: pip install 'enforcer[aws]'"
        ) from None


def session(needed_for: str) -> Any:
    """A boto3 session that has a region. Making it asks nothing of the network."""
    boto3, errors = library("boto3", needed_for), library("botocore.exceptions", needed_for)
    try:
        # boto3 alone among AWS's libraries ignores AWS_REGION.
        found = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
        region = found.region_name
    except errors.BotoCoreError as error:
        raise EnforcerError(f"{needed_for} cannot read AWS's settings: {error}") from None
    if not region:
        raise EnforcerError(f"{needed_for} needs a region: set AWS_REGION")
    return found
