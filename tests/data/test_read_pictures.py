"""Folders of pictures and files of arrays."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from ipbook import read_images
from ipbook.data import images, load, sources

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

GREY = np.zeros((16, 24), dtype=np.uint8)
GREY[:8, :8] = 255
PICTURE = Image.fromarray(GREY)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)


def sideways(orientation=6, turn=Image.Transpose.ROTATE_90, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return PICTURE.transpose(turn), {"exif": exif, **options}


AS_SAVED = {
    "one-bit.png": (PICTURE.convert("1"), {}),
    "palette.png": (PICTURE.convert("P"), {}),
    "rgb.PNG": (PICTURE.convert("RGB"), {}),
    "opaque.png": (PICTURE.convert("RGBA"), {}),
    "grey-alpha.png": (PICTURE.convert("LA"), {}),
    "sixteen-bit.png": (Image.fromarray(GREY.astype(np.uint16) * 257), {}),
    "black-on-nothing.png": (Image.fromarray(np.dstack([0 * GREY] * 3 + [255 - GREY])), {}),
    "white-on-nothing.png": (Image.fromarray(np.dstack([0 * GREY + 255] * 3 + [GREY])), {}),
    "grey.JPG": (PICTURE, {}),
    "rgb.jpeg": (PICTURE.convert("RGB"), {"progressive": True}),
    "cmyk.jpg": (PICTURE.convert("CMYK"), {}),
    "sideways.jpg": sideways(),
    "sideways.png": sideways(),
    "sideways.webp": sideways(lossless=True),
    "sideways.tif": sideways(),
    "packed.tif": sideways(8, Image.Transpose.ROTATE_270, compression="tiff_lzw"),
    "upside-down.tif": sideways(3, Image.Transpose.ROTATE_180),
    "mirrored.tif": sideways(5, Image.Transpose.TRANSPOSE),
    "sixteen-bit.tif": (Image.fromarray(GREY.astype(np.uint16) * 257), {}),
    "deeper/still/plain.bmp": (PICTURE, {}),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_every_way_of_saving_gives_the_same_picture(tmp_path, name):
    image, options = AS_SAVED[name]
    save(PICTURE, tmp_path / "a/plain.png")
    save(image, tmp_path / "b" / name, **options)
    X, y = read_images(tmp_path)
    assert y.tolist() == ["a", "b"]
    np.testing.assert_allclose(X, np.stack([GREY, GREY]), atol=2)


def test_mixed_sizes_take_the_commonest_unless_one_is_given(tmp_path):
    for name, scale in [("a/1.png", 3), ("a/2.png", 1), ("b/1.png", 1)]:
        save(PICTURE.resize((24 * scale, 16 * scale), Image.Resampling.NEAREST), tmp_path / name)
    with pytest.warns(UserWarning, match="2 sizes were resized to 16 × 24"):
        assert np.array_equal(read_images(tmp_path)[0], [GREY] * 3)
    assert np.array_equal(read_images(tmp_path, size=3)[0], [GREY[::8, ::8]] * 3)
    assert read_images(tmp_path, size=(5, 7))[0].shape == (3, 5, 7)


def test_large_pictures_shrink_and_one_in_colour_keeps_colour_for_all(tmp_path):
    save(Image.new("L", (400, 300), 70), tmp_path / "a/1.png")
    save(Image.new("RGB", (400, 300), (200, 0, 9)), tmp_path / "b/1.png")
    with pytest.warns(UserWarning, match="300 × 400 were resized to 72 × 96"):
        X, _ = read_images(tmp_path)
    assert X[:, 5, 5].tolist() == [[70, 70, 70], [200, 0, 9]]


def test_faint_sixteen_bit_pictures_keep_their_shades(tmp_path):
    save(Image.fromarray(np.arange(100, dtype=np.uint16).reshape(10, 10)), tmp_path / "a/1.png")
    assert len(np.unique(read_images(tmp_path)[0])) == 100


@pytest.mark.parametrize("name", ["pages.tif", "moving.gif"])
def test_several_pictures_in_one_file_are_refused(tmp_path, name):
    save(PICTURE, tmp_path / "a" / name, save_all=True, append_images=[PICTURE.rotate(180)])
    with pytest.raises(ValueError, match=f"{name}.*several pages"):
        read_images(tmp_path)


@pytest.mark.parametrize(("colour_type", "channels"), [(2, 3), (4, 2), (6, 4)])
def test_sixteen_bit_colour_is_refused_and_not_cut_to_eight(tmp_path, colour_type, channels):
    header = struct.pack(">IIBBBBB", 1, 1, 16, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(b"\0" + b"\0\7" * channels), b"IEND"]
    framed = [struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks]
    (tmp_path / "a").mkdir()
    (tmp_path / "a/deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    with pytest.raises(ValueError, match="deep.png.*16-bit colour"):
        read_images(tmp_path)


def test_system_clutter_is_ignored_and_anything_else_skipped_is_told(tmp_path):
    for name in ["cafe\u0301/1.png", ".ipynb_checkpoints/1.png", "__MACOSX/a/1.png"]:
        save(PICTURE, tmp_path / name)
    for name in ["cafe\u0301/._1.png", "cafe\u0301/Thumbs.db", ".DS_Store", "README.txt"]:
        (tmp_path / name).write_text("not a picture")
    assert read_images(tmp_path)[1].tolist() == ["café"]
    (tmp_path / "cafe\u0301/2.heic").touch()
    (tmp_path / "empty").mkdir()
    save(PICTURE, tmp_path / "loose.png")
    with pytest.warns(UserWarning, match="Skipped 3 .*2.heic"):
        assert len(read_images(tmp_path)[0]) == 1


@pytest.mark.parametrize("length", [0, 20, 60])
def test_a_damaged_picture_is_named(tmp_path, length):
    save(PICTURE, tmp_path / "a/cut.png")
    (tmp_path / "a/cut.png").write_bytes((tmp_path / "a/cut.png").read_bytes()[:length])
    with pytest.raises(ValueError, match="cut.png cannot be read"):
        read_images(tmp_path)


def test_wrong_folders_and_sizes_are_refused(tmp_path, monkeypatch):
    save(PICTURE, tmp_path / "a/1.png")
    with pytest.raises(FileNotFoundError, match="no folder"):
        read_images(tmp_path / "b")
    with pytest.raises(ValueError, match="name the folder above"):
        read_images(tmp_path / "a")
    with pytest.raises(ValueError, match="size"):
        read_images(tmp_path, size=0)
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    with pytest.raises(ValueError, match="limit"):
        read_images(tmp_path)


def test_train_and_test_folders_are_splits_and_not_classes(tmp_path):
    save(PICTURE, tmp_path / "Train/a/1.png")
    save(PICTURE, tmp_path / "Train/b/1.png")
    save(Image.new("RGB", (9, 9), "red"), tmp_path / "test/b/1.png")
    with pytest.raises(ValueError, match="splits, not classes"):
        read_images(tmp_path)
    X, y, (X_test, y_test) = load(tmp_path)
    assert (X.shape, X_test.shape) == ((2, 16, 24, 3), (1, 16, 24, 3))
    assert (y.tolist(), y_test.tolist()) == (["a", "b"], ["b"])


def test_a_class_may_be_called_train(tmp_path):
    for name in ("bus", "train"):
        save(PICTURE, tmp_path / name / "1.png")
    assert load(tmp_path).y.tolist() == ["bus", "train"]


@pytest.mark.parametrize("names", [("x", "y"), ("X", "Y"), ("X_train", "y_train")])
def test_arrays_are_found_under_their_usual_names(tmp_path, names):
    np.savez_compressed(tmp_path / "a.npz", **dict(zip(names, ([GREY, GREY], [b"u", b"v"]))))
    X, y, test = load(tmp_path / "a.npz")
    assert np.array_equal(X, [GREY, GREY])
    assert (y.tolist(), test) == (["u", "v"], None)


def test_arrays_may_have_a_test_set_and_class_names(tmp_path):
    arrays = {"x_train": [[1], [2]], "y_train": [1, 0], "x_test": [[3]], "y_test": [1]}
    np.savez(tmp_path / "a.npz", **arrays, class_names=["cat", "dog"])
    _, y, (X_test, y_test) = load(tmp_path / "a.npz")
    assert (y.tolist(), X_test.tolist(), y_test.tolist()) == (["dog", "cat"], [[3]], ["dog"])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": [1], "arr_1": [1]}, r"holds \['arr_0', 'arr_1'\]"),
        ({"x": [1], "y": [1], "x_test": [1]}, "y_test"),
        ({"x": [1, 2], "y": [1]}, "x has 2 examples but y has 1"),
        ({"x": [1], "y": [1], "class_names": ["a"]}, "from 0"),
        ({"x": [1], "y": np.array(["a"], dtype=object)}, r"astype\(str\)"),
    ],
)
def test_unusable_arrays_are_explained(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "a.npz")


def test_a_damaged_or_huge_archive_is_refused(tmp_path, monkeypatch):
    np.savez(tmp_path / "a.npz", x=GREY, y=GREY[:, 0])
    (tmp_path / "cut.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:300])
    with pytest.raises(ValueError, match="cut.npz cannot be read"):
        load(tmp_path / "cut.npz")
    monkeypatch.setattr(sources, "MAX_ARRAY_BYTES", 100)
    with pytest.raises(ValueError, match="limit"):
        load(tmp_path / "a.npz")


@pytest.mark.parametrize("splits", [("train", "test"), ("seg_train", "Test set")])
def test_splits_never_pass_for_classes(tmp_path, splits):
    for split in splits:
        for label in ("a", "b"):
            save(PICTURE, tmp_path / split / label / "1.png")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/notes.txt").touch()
    _, y, (_, y_test) = load(tmp_path)
    assert y.tolist() == y_test.tolist() == ["a", "b"]
    save(PICTURE, tmp_path / "unlabelled/1.png")
    with pytest.raises(ValueError, match="holds the splits"):
        load(tmp_path)


def test_a_class_may_have_the_name_of_a_split(tmp_path):
    for label in ("freight train", "test tube"):
        save(PICTURE, tmp_path / label / "1.png")
    assert load(tmp_path).y.tolist() == ["freight train", "test tube"]


def test_a_wrapping_folder_is_named_and_a_link_upwards_is_not_followed(tmp_path):
    for label in ("a", "a ", "b"):
        save(PICTURE, tmp_path / "data" / label / "1.png")
    (tmp_path / "data/a/up").symlink_to("..")
    assert read_images(tmp_path / "data")[1].tolist() == ["a", "a", "b"]
    with pytest.raises(ValueError, match="inside 'data'"):
        read_images(tmp_path)


def test_labels_in_arrays_may_be_utf8_bytes_or_whole_floats(tmp_path):
    names = np.char.encode(["é", "b"])
    np.savez(tmp_path / "bytes.npz", x=np.eye(2), y=names)
    np.savez(tmp_path / "floats.npz", x=np.eye(2), y=[0.0, 1.0], class_names=names)
    for name in ("bytes.npz", "floats.npz"):
        assert load(tmp_path / name).y.tolist() == ["é", "b"]


def test_texts_in_a_wrapping_folder_do_not_pass_for_one_class(tmp_path):
    for label in ("a", "b"):
        (tmp_path / "data" / label).mkdir(parents=True)
        (tmp_path / "data" / label / "1.txt").write_text("words")
    with pytest.raises(ValueError, match="inside 'data'"):
        load(tmp_path)
