"""The Python client's consumer and producer, with their librdkafka handles for `native.pyx`.

The handles come through librdkafka's plugin interface; see `interceptor.pyx`. A client without
one takes the plain path, on which the Python client moves every record.
"""

import ctypes
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, cast

import confluent_kafka

PLUGINS = "plugin.library.paths"
PLAIN_PATH = "ENFORCER_PLAIN_PATH"


class Consumer(confluent_kafka.Consumer):
    def __init__(self, config: dict[str, Any]) -> None:
        self.handle = _create(super().__init__, config)


class Producer(confluent_kafka.Producer):
    def __init__(self, config: dict[str, Any]) -> None:
        self.handle = _create(super().__init__, config)


def address_of(function: str) -> int:
    """Asks the client's own extension, so the function is of the librdkafka that it has loaded."""
    try:
        call = getattr(ctypes.CDLL(confluent_kafka.cimpl.__file__), function)
    except (OSError, AttributeError) as error:
        raise ImportError(f"the Kafka client does not export {function}") from error
    return cast(int, ctypes.cast(call, ctypes.c_void_p).value)


def why_plain() -> str:
    """Why new clients take the plain path, or "" if they take the native one."""
    if os.environ.get(PLAIN_PATH):
        return f"{PLAIN_PATH} is set"
    if compiled("interceptor") is None or compiled("native") is None:
        return "the native modules are not compiled, or cannot reach this client's librdkafka"
    return ""


def native_for(client: object) -> ModuleType | None:
    """`native.pyx`, if the client can be used with it."""
    return compiled("native") if getattr(client, "handle", 0) else None


def quickest_produce(producer: confluent_kafka.Producer) -> Callable[..., None]:
    """Takes the arguments of `Producer.produce`, as bytes and lists.

    Never `close` that producer: the result holds handles into it, and keeps it alive.
    """
    native = native_for(producer)
    return producer.produce if native is None else cast(Any, native.Sender(producer)).produce


@cache
def compiled(name: str) -> ModuleType | None:
    with suppress(ImportError):
        return import_module(f"enforcer.kafka.{name}")
    return None


def _create(init: Callable[[dict[str, Any]], None], config: dict[str, Any]) -> int:
    plugin = compiled("interceptor")
    if plugin is None:
        init(config)
        return 0
    paths = ";".join(filter(None, (config.get(PLUGINS), plugin.__file__)))
    plugin.take_handle()  # a client that failed to start may have left one
    init(config | {PLUGINS: paths})
    return 0 if why_plain() else cast(int, plugin.take_handle())
