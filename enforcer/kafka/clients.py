"""The Python client's consumer and producer, with their librdkafka handles for `native.pyx`.

The handles come through librdkafka's plugin interface; see `interceptor.pyx`. A client without
one takes the plain path, on which the Python client is the source and the sink of every record.
"""

import ctypes
import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, cast

import confluent_kafka

from enforcer.errors import EnforcerError

PLUGINS = "plugin.library.paths"
PLAIN_PATH = "ENFORCER_PLAIN_PATH"
_ALTERS_HEADERS = "reads over 100,000 headers as none, and cuts a header's name at a NUL"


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


@cache
def plugin_trouble() -> str:
    """Why librdkafka can't load our plugin, or "" if it can."""
    try:
        plugin = _module("interceptor")
        _module("native")
    except ImportError as error:
        return str(error)
    return cast(str, plugin.load_error(os.fsencode(plugin.__file__ or "")))


def why_plain() -> str:
    """Why new clients take the plain path, or "" if they take the native one."""
    if trouble := plugin_trouble():
        return f"librdkafka cannot load our plugin ({trouble}), so the client {_ALTERS_HEADERS}"
    return f"{PLAIN_PATH} is set" if _plain_path_asked() else ""


def require_exact_headers() -> None:
    """A relay that could forward altered headers starts only if its operator has accepted that."""
    if (trouble := plugin_trouble()) and not _plain_path_asked():
        raise EnforcerError(
            f"librdkafka cannot load enforcer's plugin: {trouble}. Without it, the Kafka client "
            f"{_ALTERS_HEADERS}, so a record could be forwarded with altered headers. Install "
            "enforcer again with confluent-kafka's own wheel, or use enforcer's image. To accept "
            f"that risk and a slower relay instead, set {PLAIN_PATH}=1"
        )


def native_for(client: object) -> ModuleType | None:
    """`native.pyx`, if the client can be used with it."""
    return _module("native") if getattr(client, "handle", 0) else None


def quickest_produce(producer: confluent_kafka.Producer) -> Callable[..., None]:
    """Takes the arguments of `Producer.produce`, as bytes and lists.

    Never `close` that producer: the result holds handles into it, and keeps it alive.
    """
    native = native_for(producer)
    return producer.produce if native is None else native.Sender(producer)


def _plain_path_asked() -> bool:
    return os.environ.get(PLAIN_PATH, "").lower() not in ("", "0", "false", "no", "off")


def _module(name: str) -> ModuleType:
    """Imported late, since they need `address_of`, and fail where it does."""
    return import_module(f"enforcer.kafka.{name}")


def _create(init: Callable[[dict[str, Any]], None], config: dict[str, Any]) -> int:
    """Returns the handle, or 0 for the plain path. The plugin checks headers on either path."""
    if plugin_trouble():
        init(config)
        return 0
    plugin = _module("interceptor")
    paths = ";".join(filter(None, (config.get(PLUGINS), plugin.__file__)))
    plugin.take_handle()  # a client that failed to start may have left one
    init(config | {PLUGINS: paths})
    return 0 if _plain_path_asked() else cast(int, plugin.take_handle())
