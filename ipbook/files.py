"""What every stored format shares: it is written whole or not at all, and has a version."""

import io
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import ZipFile

import numpy as np


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block succeeds."""
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class NewerVersion(ValueError):
    """A file that only a later release of the package can read."""


def check_version(path: str | os.PathLike[str], kind: str, version: object, newest: int) -> None:
    """Raise a ValueError unless `version`, read from a file of this `kind`, is 1 to `newest`."""
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} is a damaged {kind}: its version is {version!r}. Remake it.")
    if version > newest:
        raise NewerVersion(
            f"{path} is a version {version} {kind}, and this ipbook reads up to version {newest}. "
            "Upgrade ipbook."
        )


def write_npz(
    path: str | os.PathLike[str], kind: str, header: dict[str, Any], arrays: dict[str, Any]
) -> None:
    """Write a "report" or a "pursuit": compressed arrays, one of which holds the header as JSON."""
    text = json.dumps({"format": f"ipbook {kind}", **header}).encode()
    with atomic_write(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, header=np.frombuffer(text, dtype=np.uint8), **arrays)


@contextmanager
def read_npz(
    path: str | os.PathLike[str], kind: str, newest: int
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """Yield such a file's header and arrays. If the block finds them unfit, the file is damaged."""
    damaged = f"{path} is damaged or is not a {kind}. Give a file written by {kind}.save(path)."
    with Path(path).expanduser().open("rb") as file:
        try:
            archive = ZipFile(file)  # reading each member to its end tests the checksum
            arrays = {
                name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
            header = json.loads(arrays.pop("header").tobytes())
            form, version = header["format"], header["version"]
        except Exception as error:  # damage makes zipfile and NumPy raise errors of many kinds
            raise ValueError(damaged) from error
    if form != f"ipbook {kind}":
        raise ValueError(damaged)
    check_version(path, kind, version, newest)
    try:
        yield header, arrays
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(damaged) from error
