"""One way from a benchmark's name, or any of your files, to examples."""

import os
import warnings
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np

from ipbook.arrays import Array
from ipbook.data.benchmarks import BENCHMARKS, load_dataset
from ipbook.data.checks import Size
from ipbook.data.images import SUFFIXES, files_in, labelled_files, read_images, split_folders
from ipbook.data.tables import PARQUET, read_table, read_text

MAX_ARRAY_BYTES = 2_000_000_000
TEXTS = {".txt"}
ARRAY_NAMES = [("x", "y"), ("x_train", "y_train")]
TEST_NAMES = ("x_test", "y_test")


class Loaded(NamedTuple):
    """Inputs, labels, and `(X_test, y_test)` if the source sets some aside."""

    X: Any
    y: Any
    test: tuple[Any, Any] | None


def load(
    source: str | os.PathLike[str],
    target: str | None = None,
    *,
    size: Size | None = None,
    encoding: str | None = None,
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
) -> Loaded:
    """Load a benchmark or your own data as `X, y, test`, ready for `measure(X, y, test)`.

    Args:
        source: One of:

            - a benchmark's name, as for `load_dataset`, whose labels come as the classes' names;
            - a table, as for `read_table`;
            - a folder, as for `read_images`, or one with such folders named `train` and `test`;
            - the same with a `.txt` file for each example in place of a picture;
            - an `.npz` file with the arrays `x` and `y`, or `x_train`, `y_train`, `x_test` and
              `y_test`. If it has `class_names`, the labels number those from 0.
        target: A table's column of labels.
        size: The size at which to read a folder's pictures.
        encoding: The encoding of a text table or of `.txt` files.
        decimal: A text table's decimal mark.
        dayfirst: Whether a table's dates have the day before the month.

    >>> X, y, test = load("mnist-sample")
    >>> X.shape, len(test[1])
    ((4000, 28, 28), 1000)
    """
    if source in BENCHMARKS:
        data = load_dataset(str(source))
        names = np.array(data.class_names)
        return Loaded(data.x_train, names[data.y_train], (data.x_test, names[data.y_test]))
    path = Path(source).expanduser()
    if not str(source) or not path.exists():
        raise FileNotFoundError(
            f"{str(source)!r} is not a file or folder, looking from {Path.cwd()}, nor one of the "
            f"benchmarks {', '.join(BENCHMARKS)}. Check the spelling."
        )
    if path.is_dir() and path.suffix.lower() not in PARQUET:
        return _load_folder(path, size, encoding)
    if path.suffix.lower() == ".npz":
        return _load_arrays(path)
    if path.suffix.lower() in {*SUFFIXES, ".npy", ".tar", ".json", ".pkl", ".pt"}:
        raise ValueError(
            f"{path.name} is not a kind of file that can be measured. Give a CSV, TSV, Excel, "
            "Parquet or .npz file, or a folder with a folder for each class. Unpack any archive."
        )
    X, y = read_table(path, target or "", encoding=encoding, decimal=decimal, dayfirst=dayfirst)
    return Loaded(X, y, None)


def _load_folder(folder: Path, size: Size | None, encoding: str | None) -> Loaded:
    texts = len(files_in(folder, TEXTS)) > 2 * len(files_in(folder, SUFFIXES))
    splits = split_folders(folder, TEXTS if texts else SUFFIXES)
    train = splits.get("train", folder)
    X, y = _read_texts(train, encoding) if texts else read_images(train, size=size)
    held_out = splits.get("test", splits.get("validation"))
    if held_out is None:
        return Loaded(X, y, None)
    if len(splits) == 3:
        warnings.warn(f"{splits['validation']} is not used, as there is a test set.", stacklevel=3)
    if texts:
        return Loaded(X, y, _read_texts(held_out, encoding))
    X_test, y_test = read_images(held_out, size=X.shape[1:3])
    if X.ndim != X_test.ndim:
        X, X_test = (x if x.ndim == 4 else np.stack([x] * 3, axis=3) for x in (X, X_test))
    return Loaded(X, y, (X_test, y_test))


def _read_texts(folder: Path, encoding: str | None) -> tuple[Array, Array]:
    paths, labels = labelled_files(folder, TEXTS, ".txt files")
    return np.array([read_text(path, encoding) for path in paths], dtype=object), labels


def _load_arrays(path: Path) -> Loaded:
    arrays = _read_npz(path)
    names = next((names for names in ARRAY_NAMES if {*names} <= {*arrays}), None)
    if names is None or ("x_test" in arrays) != ("y_test" in arrays):
        raise ValueError(
            f"{path.name} holds {list(arrays)}. Save inputs and labels with numpy.savez(file, "
            "x=..., y=...), or as x_train, y_train, x_test and y_test."
        )

    def labelled(inputs: str, labels: str) -> tuple[Array, Array]:
        X, y = np.atleast_1d(arrays[inputs], arrays[labels])
        if len(X) != len(y):
            raise ValueError(
                f"In {path.name}, {inputs} has {len(X)} examples but {labels} has {len(y)}. "
                "Put the examples along the first axis, with one label each."
            )
        y = _decoded(y)
        if "class_names" not in arrays or y.dtype.kind not in "iuf":
            return X, y
        classes = _decoded(arrays["class_names"]).astype(str).ravel()
        if not np.isin(y, range(len(classes))).all():
            raise ValueError(
                f"In {path.name}, {labels} must number the {len(classes)} class_names from 0."
            )
        return X, classes[y.astype(np.int64)]

    return Loaded(*labelled(*names), labelled(*TEST_NAMES) if "x_test" in arrays else None)


def _decoded(values: Array) -> Array:
    return np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values


def _read_npz(path: Path) -> dict[str, Array]:
    """Every array, under its name in lower case. Nothing is unpickled."""
    try:
        with ZipFile(path) as entries, np.load(path) as archive:
            if sum(entry.file_size for entry in entries.infolist()) <= MAX_ARRAY_BYTES:
                return {name.lower(): archive[name] for name in archive.files}
    except (BadZipFile, ZlibError, EOFError, ValueError) as error:
        raise ValueError(
            f"{path.name} cannot be read ({error}). Save it again with numpy.savez, from arrays "
            "of numbers or strings; convert an array of objects with .astype(str)."
        ) from None
    raise ValueError(
        f"{path.name} unpacks to over the limit of {MAX_ARRAY_BYTES // 10**9} GB. Keep a sample."
    )
