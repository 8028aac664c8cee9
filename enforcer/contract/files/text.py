"""Reading a file as its author saved it."""

import base64
import stat
from json import detect_encoding
from pathlib import Path

from enforcer.contract.problems import ContractError, Problem
from enforcer.formats import is_binary
from enforcer.text.spelling import suggestion

MAX_FILE_BYTES = 1024 * 1024


def read_text(file: Path) -> str:
    """The text, without a byte-order mark and with plain newlines."""
    content = read_bytes(file)
    # Every descriptor set starts so. One that came from a bundle is in base64 already.
    if is_binary(file.name) and content.startswith(b"\n"):
        return base64.b64encode(content).decode()
    return decode(content, file).replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(file: Path) -> bytes:
    try:
        # Opening a pipe or a device could block for ever.
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise _refusal(file, _not_a_file(file))
        with file.open("rb") as stream:
            # Asking for the whole limit would allocate it, for every small file.
            content = stream.read(min(status.st_size, MAX_FILE_BYTES) + 1)
            if len(content) > status.st_size:
                content += stream.read(MAX_FILE_BYTES)
    except FileNotFoundError:
        siblings = (sibling.name for sibling in file.parent.glob("*") if sibling != file)
        raise _refusal(file, f"no such file{suggestion(file.name, siblings)}") from None
    except OSError as error:
        raise _refusal(file, f"cannot be read: {error.strerror}") from None
    except ValueError:
        raise _refusal(file, "is not a valid file name") from None
    if len(content) > MAX_FILE_BYTES:
        raise _refusal(file, f"is larger than the limit of {MAX_FILE_BYTES // 1024} KiB")
    return content


def _not_a_file(path: Path) -> str:
    if not path.is_dir():
        return "is not a regular file"
    inside = min(path.glob("contract.y*ml"), default=None)
    return "is a directory; " + (f"did you mean {inside}?" if inside else "name a file in it")


def decode(content: bytes, file: Path) -> str:
    """YAML and JSON tell their encoding alike. Windows PowerShell's `>` writes UTF-16."""
    try:
        text = content.decode(detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        cause = f"is not UTF-8 (byte 0x{error.object[error.start]:02x}); save it as UTF-8"
        raise _refusal(file, cause, line) from None
    if "\0" in text:
        raise _refusal(file, "holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
    return text


def _refusal(file: Path, cause: str, line: int | None = None) -> ContractError:
    return ContractError([Problem(file, line, cause)])
