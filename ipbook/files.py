"""What every stored format shares: it is written whole or not at all, and has a version."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write, which replaces `path` only if the block succeeds."""
    path = Path(path)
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
