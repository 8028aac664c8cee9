"""The flags that commands share. A flag beats an ENFORCER_* variable, which beats the file."""

import functools
import os
import re
import socket
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import click

from enforcer import clock
from enforcer.cli.settings_file import read_properties, read_settings
from enforcer.contract.values import parse_duration
from enforcer.errors import EnforcerError
from enforcer.settings import Settings

# Secrets have no flag, since every user of a machine can read a command line.
_SECRETS = ("registry_auth", "registry_token", "registry_oauth", "mask_key", "console_token")
_SERVICE_FLAGS = ("listen", "workers", "role", "create_topics", "drain_seconds", "wait")
_CLUSTER_FLAGS = (
    *("bootstrap", "registry", "registry_ca", "namespace", "instance_id"),
    *("state_dir", "console_url", "kafka_config", "log_level", "kafka_auth", "replication"),
    *("registry_cert", "registry_key", "registry_header"),
    *("registry_oauth_url", "registry_oauth_scope"),
)
_KAFKA_VARIABLE = "ENFORCER_KAFKA__"
_NAME = re.compile(r"[A-Za-z0-9._-]{1,120}")


def setting(flag: str, **attributes: Any) -> Callable[[Any], Any]:
    """An option that ENFORCER_<FLAG> and the settings file can also set."""
    variable = "ENFORCER_" + flag.lstrip("-").replace("-", "_").upper()
    return click.option(flag, envvar=variable, show_envvar=True, **attributes)


def _load_file(ctx: click.Context, _param: click.Parameter, path: Path | None) -> None:
    if path is not None:
        found = read_settings(path, (*_CLUSTER_FLAGS, *_SERVICE_FLAGS, *_SECRETS))
        headers = _Header().split_envvar_value(found.get("registry_header", ""))
        ctx.default_map = {**found, "registry_header": headers}


def _check_name(_ctx: click.Context, _param: click.Parameter, name: str | None) -> str | None:
    if name is not None and not _NAME.fullmatch(name):
        raise click.BadParameter("use up to 120 letters, digits, dots, dashes and underscores")
    return name


class _Header(click.ParamType[tuple[str, str]]):
    """A variable or the settings file lists one a line."""

    name = "name=value"

    def split_envvar_value(self, rv: str) -> list[str]:
        return [line for line in rv.splitlines() if line.strip()]

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[str, str]:
        name, equals, content = value.partition("=")
        if not equals:
            self.fail("give NAME=VALUE, such as target-sr-cluster=lsrc-123", param, ctx)
        return name.strip(), content


_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS = (
    setting("--bootstrap", metavar="HOST:PORT", help="Kafka's brokers (localhost:9092)."),
    setting("--registry", metavar="URL", help="A Confluent-compatible schema registry."),
    setting("--registry-ca", type=_FILE, help="The CA certificate that signed the registry's."),
    setting(
        "--registry-cert",
        type=_FILE,
        help="A client certificate, for mutual TLS with the registry.",
    ),
    setting("--registry-key", type=_FILE, help="That certificate's private key."),
    setting(
        "--registry-oauth-url", metavar="URL", help="Where ENFORCER_REGISTRY_OAUTH gets tokens."
    ),
    setting("--registry-oauth-scope", metavar="SCOPE", help="The scope to ask for there."),
    setting(
        "--registry-header",
        type=_Header(),
        multiple=True,
        help="An HTTP header to send to the registry. Repeatable.",
    ),
    setting(
        "--namespace",
        default="enforcer",
        callback=_check_name,
        help="The prefix of enforcer's own topics, groups and transactional ids (enforcer).",
    ),
    setting(
        "--instance-id",
        callback=_check_name,
        help="Unique to this replica and stable across restarts (the host name).",
    ),
    setting(
        "--state-dir",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where to keep caches, which are safe to delete.",
    ),
    setting("--console-url", metavar="URL", help="The console's address, for links in alerts."),
    setting("--kafka-config", type=_FILE, help="A file of librdkafka properties, name=value."),
    setting("--kafka-auth", type=click.Choice(["msk-iam"]), help="Sign in to MSK with AWS's IAM."),
    setting(
        "--replication",
        type=click.IntRange(1, 32_767),
        metavar="N",
        help="The replication factor of new topics (the published topic's, else up to 3).",
    ),
    click.option(
        "-X", "properties", multiple=True, metavar="NAME=VALUE", help="A librdkafka property."
    ),
    setting(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"]),
        default="info",
        help="The lowest level that is logged (info).",
    ),
    setting(
        "--config",
        type=_FILE,
        is_eager=True,
        expose_value=False,
        callback=_load_file,
        help="A YAML file of settings, named as the flags are.",
    ),
)


def with_settings(function: Callable[..., Any], *, deferred: bool = False) -> Callable[..., Any]:
    """Adds the cluster's flags to a command, and passes them to it as `settings`."""

    @functools.wraps(function)
    def wrapper(*args: Any, **given: Any) -> Any:
        flags = {name: given.pop(name) for name in (*_CLUSTER_FLAGS, "properties")}

        def settings() -> Settings:
            from enforcer.logs import configure_logging  # a third of the gate's start-up

            configure_logging(flags["log_level"])
            return _settings(flags)

        return function(*args, settings=settings if deferred else settings(), **given)

    for option in reversed(_OPTIONS):
        wrapper = option(wrapper)
    return wrapper


def with_deferred_settings(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a command that seldom needs the cluster: its `settings` is a function that gives them."""
    return with_settings(function, deferred=True)


def _settings(flags: dict[str, Any]) -> Settings:
    from_file = click.get_current_context().default_map or {}
    secrets = {n: os.environ.get(f"ENFORCER_{n.upper()}") or from_file.get(n) for n in _SECRETS}
    mask_key = secrets.pop("mask_key")
    kafka = _kafka_properties(flags["kafka_config"], flags["properties"])
    # A client file as a vendor hands it out names the brokers too.
    listed = kafka.pop("bootstrap.servers", Settings.bootstrap)
    return Settings(
        bootstrap=flags["bootstrap"] or listed,
        namespace=flags["namespace"],
        instance_id=flags["instance_id"] or socket.gethostname(),
        state_dir=flags["state_dir"],
        console_url=flags["console_url"],
        log_level=flags["log_level"],
        registry=flags["registry"],
        registry_ca=flags["registry_ca"],
        registry_cert=flags["registry_cert"],
        registry_key=flags["registry_key"],
        registry_headers=dict(flags["registry_header"]),
        registry_oauth_url=flags["registry_oauth_url"],
        registry_oauth_scope=flags["registry_oauth_scope"],
        registry_oauth=secrets["registry_oauth"],
        registry_auth=secrets["registry_auth"],
        registry_token=secrets["registry_token"],
        console_token=secrets["console_token"],
        mask_key=os.fsencode(mask_key) if mask_key else None,
        kafka=kafka,
        kafka_auth=flags["kafka_auth"],
        replication=flags["replication"],
    )


def _kafka_properties(file: Path | None, pairs: tuple[str, ...]) -> dict[str, str]:
    properties = read_properties(file) if file else {}
    for variable, value in os.environ.items():
        if variable.startswith(_KAFKA_VARIABLE):
            properties[variable.removeprefix(_KAFKA_VARIABLE).lower().replace("_", ".")] = value
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise EnforcerError("-X takes name=value, such as -X security.protocol=SASL_SSL")
        properties[name.strip()] = value
    return properties


def _span(text: object) -> timedelta | None:
    try:
        return parse_duration(text)
    except ValueError:
        return None


class DurationParam(click.ParamType[timedelta]):
    """A length of time, such as 90s, 2h or 7d."""

    name = "duration"

    def convert(self, value: Any, param: Any, ctx: Any) -> timedelta:
        span = _span(value)
        if span is None:
            self.fail(f"{value!r} is not a duration such as 90s, 2h or 7d", param, ctx)
        return span


class TimeParam(click.ParamType[int]):
    """A time, as milliseconds since the epoch: "2h" ago, or ISO 8601 (UTC without an offset)."""

    name = "time"

    def convert(self, value: Any, param: Any, ctx: Any) -> int:
        if isinstance(value, int):
            return value
        try:
            ago = _span(value)
            moment = datetime.fromisoformat(value) if ago is None else clock.now() - ago
        except (ValueError, OverflowError):
            self.fail(f"{value!r} is not a time such as 2h (ago) or 2027-01-15T09:30", param, ctx)
        return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
