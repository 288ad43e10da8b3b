"""Finding the files in a folder with a folder inside it for each class, and reading pictures."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from ipbook.arrays import Array
from ipbook.data.checks import Size, checked, shape_for
from ipbook.data.frames import tidy
from ipbook.progress import progress

SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm"}
CLUTTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
SPLITS = {
    "train": {"train", "training"},
    "test": {"test", "testing"},
    "validation": {"val", "valid", "validation"},
}
DEFAULT_SIDE = 96
MAX_PIXELS = 500_000_000


@checked
def read_images(folder: str | Path, *, size: Size | None = None) -> tuple[Array, Array]:
    """Read the PNG, JPEG and other pictures in each class's folder, and label them by its name.

    Pictures come in the order of their paths, as n × height × width with values from 0 to 255, and
    with three channels last if any is in colour. Each is turned upright as its camera recorded,
    laid on white where it is transparent, and stretched to one shape.

    Args:
        folder: The folder that holds the classes' folders. Those may have folders inside them.
        size: The longer side, or the height and width, up to 256. The default is the commonest
            size, shrunk if its longer side is over 96.
    """
    paths, labels = labelled_files(Path(folder).expanduser(), SUFFIXES, "PNG or JPEG files")
    shapes, deep = Counter[tuple[int, int]](), False
    for path in paths:
        with _opened(path) as image:
            shapes[_upright_shape(image)] += 1
            deep |= _is_deep(image)
    commonest = max(shapes, key=lambda shape: (shapes[shape], shape))
    height, width = shape = shape_for(size or min(max(commonest), DEFAULT_SIDE), commonest)
    if len(paths) * height * width > MAX_PIXELS:
        raise ValueError(
            f"{len(paths):,} pictures of {height} × {width} are over the limit of {MAX_PIXELS:,} "
            "pixels. Set a smaller size, or keep a sample of the pictures."
        )
    pictures = np.empty((len(paths), *shape, 1), dtype=np.float32 if deep else np.uint8)
    with progress("Reading pictures", len(paths)) as bar:
        for i, path in enumerate(paths):
            with _opened(path) as image:
                pixels = _pixels(image, shape)
            if pixels.shape[2] > pictures.shape[3]:
                pictures = pictures.repeat(3, axis=3)
            pictures[i] = pixels
            bar.update()
    if size is None and set(shapes) != {shape}:
        sizes = f"of {len(shapes)} sizes" if len(shapes) > 1 else "of {} × {}".format(*commonest)
        warnings.warn(
            f"Pictures {sizes} were resized to {height} × {width}. Set size to choose another.",
            stacklevel=2,
        )
    return (pictures if pictures.shape[3] == 3 else pictures[..., 0]), labels


def split_folders(folder: Path, suffixes: set[str]) -> dict[str, Path]:
    """The folders named like `train` and `test`, if there is a `train` and no class beside them."""
    inside = [path for path in _visible(folder) if path.is_dir() and files_in(path, suffixes)]
    found = _named_as_splits(inside, suffixes)
    return found if "train" in found and len(found) == len(inside) else {}


def _named_as_splits(folders: list[Path], suffixes: set[str]) -> dict[str, Path]:
    """A word may stand beside the split's name, as in `training_set`, if the folder has classes."""
    found: dict[str, Path] = {}
    for folder in folders:
        name = folder.name.lower()
        words = {name} if _has_own(folder, suffixes) else set(re.findall("[a-z]+", name))
        found |= {role: folder for role, names in SPLITS.items() if names & words}
    return found


def _has_own(folder: Path, suffixes: set[str]) -> bool:
    return any(path.suffix.lower() in suffixes for path in _visible(folder))


def _visible(folder: Path) -> list[Path]:
    return sorted(p for p in folder.iterdir() if p.name[0] != "." and p.name.lower() not in CLUTTER)


def files_in(path: Path, suffixes: set[str] | None = None) -> list[Path]:
    """The files of these kinds, or of all, at any depth. A link back up is not followed."""
    if not path.is_dir():
        return [path] if suffixes is None or path.suffix.lower() in suffixes else []
    if path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve()):
        return []
    return [file for inner in _visible(path) for file in files_in(inner, suffixes)]


def labelled_files(folder: Path, suffixes: set[str], kind: str) -> tuple[list[Path], Array]:
    """The files in each class's folder, in the order of their paths, and their classes."""
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder.absolute()}. Check the path.")
    if splits := split_folders(folder, suffixes):
        raise ValueError(
            f"{folder} holds splits, not classes. Read {splits['train']} and the others one by "
            "one, or all at once with ipbook.data.load."
        )
    classes, skipped = {}, []
    for entry in _visible(folder):
        if entry.is_dir() and (found := files_in(entry, suffixes)):
            classes[entry] = found
            skipped += sorted(set(files_in(entry)) - set(found))
        elif entry.is_dir() or entry.suffix.lower() in suffixes:
            skipped += files_in(entry) or [entry]
    if not classes:
        raise ValueError(
            f"{folder} has no class folders with {kind}. Make a folder of {kind} for each class, "
            "such as cats and dogs, and name the folder above those."
        )
    nested = [path for path in classes if not _has_own(path, suffixes)]
    if len(classes) == len(nested) == 1:
        raise ValueError(
            f"All the {kind} in {folder} lie in folders inside {nested[0].name!r}, so there "
            f"would be only one class. If those folders are the classes, read {nested[0]}."
        )
    if {"train", "test"} <= set(splits := _named_as_splits(nested, suffixes)):
        raise ValueError(
            f"{folder} holds the splits {splits['train'].name!r} and {splits['test'].name!r} "
            f"beside other folders of {kind}. Move the others away, or read each split by itself."
        )
    if skipped:
        warnings.warn(
            f"Skipped {len(skipped)} files or folders, such as {skipped[0].relative_to(folder)}, "
            f"which are not {kind} inside a class's folder.",
            stacklevel=3,
        )
    labels = [tidy(path.name) for path, files in classes.items() for _ in files]
    return [file for files in classes.values() for file in files], np.array(labels)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a path, Pillow maps a plain TIFF into memory in its upright shape, and garbles it.
        with path.open("rb") as file, Image.open(file) as image:
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(
            f"{path} cannot be read as a picture ({error}). Replace or remove it."
        ) from None


def _upright_shape(image: Image.Image) -> tuple[int, int]:
    """The height and width, from the header alone. What Pillow would read in part is refused."""
    if image.format != "MPO" and getattr(image, "n_frames", 1) > 1:  # MPO: a JPEG with a preview
        raise ValueError("it has several pages or frames, and each needs a file of its own")
    if not _is_deep(image) and re.search(r";16[BLN]", str(getattr(image, "tile", ""))):
        raise ValueError("it has 16-bit colour or transparency; save it as 16-bit grey or 8-bit")
    if image.format == "TIFF":  # whose size Pillow gives upright already
        return image.height, image.width
    exif = Image.Image.getexif(image)  # a PNG's own method would decode the picture
    turned = exif.get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
    return image.size if turned else (image.height, image.width)


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _pixels(image: Image.Image, shape: tuple[int, int]) -> Array:
    """Height × width × channels, with one channel if the picture has no colour."""
    image.draft(None, (4 * max(shape),) * 2)  # a large JPEG decodes much faster at a smaller size
    image = ImageOps.exif_transpose(image)
    if _is_deep(image):
        full = 1 if image.mode == "F" else 257
        image = Image.fromarray(np.asarray(image, dtype=np.float32) / full)
    elif image.has_transparency_data:
        image = _without_transparency(image.convert("RGBA"))
    elif image.mode != "L":
        image = image.convert("RGB")
    shrinking = image.height >= shape[0] and image.width >= shape[1]
    method = Image.Resampling.BOX if shrinking else Image.Resampling.BILINEAR
    pixels = np.atleast_3d(np.asarray(image.resize(shape[::-1], method)))
    return pixels[..., :1] if (pixels == pixels[..., :1]).all() else pixels


def _without_transparency(image: Image.Image) -> Image.Image:
    """Lay a picture on white, unless it is drawn all in white, and then on black."""
    for ground in ("white", "black"):
        flat = Image.alpha_composite(Image.new("RGBA", image.size, ground), image).convert("RGB")
        if np.asarray(flat).min() < 250:
            break
    return flat
