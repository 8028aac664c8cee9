"""Unpacks tar archives, also on Debian 12, whose Python 3.11.2 has no extraction filters."""

import tarfile
from pathlib import Path


def unpack(archive: tarfile.TarFile, folder: Path) -> None:
    archive.extraction_filter = getattr(tarfile, "data_filter", None)
    archive.extractall(folder)
