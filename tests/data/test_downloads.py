"""Downloads, from a server that the tests start on this machine."""

import gzip
import hashlib
import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from torchvision import datasets

from ipbook.data import benchmarks, load_dataset
from ipbook.data.benchmarks import fetch

CONTENT = bytes(range(256)) * 1000
MD5 = hashlib.md5(CONTENT).hexdigest()


class Handler(BaseHTTPRequestHandler):
    """Serves `files`, each request with the next of `faults`, or with the one in its path."""

    def do_GET(self):
        server = self.server
        server.requests.append(self.path)
        _, folder, name = self.path.split("/")
        fault = server.faults.pop(0) if server.faults else folder
        if fault == "stalled":
            server.released.wait()
        elif fault in ("absent", "busy"):
            self.send_error(404 if fault == "absent" else 503)
        else:
            body = server.files[name]
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write({"cut": body[:100], "corrupt": body[::-1]}.get(fault, body))

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.delenv("IPBOOK_DATA", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(benchmarks, "PAUSES", (0, 0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.faults = {"file": CONTENT}, []
        server.requests, server.released = [], threading.Event()
        server.mirror = lambda folder="good": f"http://127.0.0.1:{server.server_port}/{folder}/"
        monkeypatch.setattr(benchmarks, "CIFAR_HOME", server.mirror())
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.released.set()
        server.shutdown()


def files_under(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once_and_again_if_it_is_damaged(server, tmp_path):
    path = fetch("Set/file", [server.mirror()], MD5)
    assert (path, path.read_bytes()) == (tmp_path / "cache/ipbook/Set/file", CONTENT)
    assert fetch("Set/file", [server.mirror("absent")], MD5) == path
    path.write_bytes(b"damaged")
    assert fetch("Set/file", [server.mirror()], MD5).read_bytes() == CONTENT


@pytest.mark.parametrize("faults", [["busy", "busy"], ["cut", "cut"], ["good", "busy"]])
def test_a_busy_server_or_a_cut_connection_is_tried_again(server, faults):
    server.faults = list(faults)
    assert fetch("file", [server.mirror()], MD5).read_bytes() == CONTENT
    assert not server.faults


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("absent", "404"), ("busy", "503"), ("cut", "was cut"), ("stalled", "timed out")],
)
def test_a_failure_leaves_nothing_and_says_why_and_where_the_file_goes(
    server, tmp_path, monkeypatch, fault, cause
):
    if fault == "stalled":
        monkeypatch.setattr(benchmarks, "TIMEOUT", 0.05)
    with pytest.raises(OSError, match=f"{cause}.*IPBOOK_DATA") as caught:
        fetch("Set/file", [server.mirror(fault)], MD5)
    assert str(tmp_path / "cache/ipbook/Set/file") in str(caught.value)
    assert files_under(tmp_path) == []


def test_the_next_mirror_is_tried(server):
    mirrors = [server.mirror(folder) for folder in ("absent", "corrupt", "good")]
    assert fetch("file", mirrors, MD5).read_bytes() == CONTENT


def test_the_data_folder_comes_first_and_is_never_written(server, tmp_path, monkeypatch):
    folder, mirrors = tmp_path / "data", [server.mirror()]
    folder.mkdir()
    monkeypatch.setenv("IPBOOK_DATA", str(folder))
    (folder / "here").write_bytes(CONTENT)
    (folder / "damaged").write_bytes(b"?")
    assert fetch("here", mirrors, MD5) == folder / "here"
    with pytest.raises(ValueError, match="damaged"):
        fetch("damaged", mirrors, MD5)
    assert server.requests == []
    assert fetch("file", mirrors, MD5).is_relative_to(tmp_path / "cache")
    assert sorted(path.name for path in files_under(folder)) == ["damaged", "here"]


@pytest.mark.parametrize(
    ("name", "source", "first_true"),
    [("mnist", datasets.MNIST, 128), ("fashion-mnist", datasets.FashionMNIST, 26)],
)
def test_a_benchmark_is_downloaded_parsed_and_thresholded(
    server, monkeypatch, name, source, first_true
):
    pixels = (np.arange(2 * 784) % 256).astype(np.uint8)
    for file, _ in source.resources:
        content = bytes(16) + pixels.tobytes() if "images" in file else bytes(8) + b"\7\2"
        server.files[file] = gzip.compress(content)
    checksums = [(file, hashlib.md5(packed).hexdigest()) for file, packed in server.files.items()]
    monkeypatch.setattr(source, "mirrors", [server.mirror()])
    monkeypatch.setattr(source, "resources", checksums)
    data = load_dataset(name)
    assert data.x_train.dtype == bool
    assert np.array_equal(data.x_test, pixels.reshape(2, 28, 28) >= first_true)
    assert data.y_train.tolist() == [7, 2]
    assert np.array_equal(load_dataset(name, binary=False).x_train.ravel(), pixels)


PHOTOS = np.random.default_rng(0).integers(256, size=(6, 32, 32, 3), dtype=np.uint8)


def test_the_binary_releases_of_cifar_are_read_in_order(server, monkeypatch):
    def publish(classes, members):
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w:gz") as archive:
            for member, (labels, x) in members.items():
                rows = np.c_[labels, x.transpose(0, 3, 1, 2).reshape(len(x), -1)].astype(np.uint8)
                info = tarfile.TarInfo(f"batches/{member}")
                info.size = rows.size
                archive.addfile(info, io.BytesIO(rows.tobytes()))
        server.files[f"cifar-{classes}-binary.tar.gz"] = packed.getvalue()
        monkeypatch.setitem(
            benchmarks.CIFAR_MD5, classes, hashlib.md5(packed.getvalue()).hexdigest()
        )

    batches = {f"data_batch_{i}.bin": ([i], PHOTOS[[i]]) for i in (3, 1, 5, 2, 4)}
    publish(10, batches | {"test_batch.bin": ([0], PHOTOS[:1])})
    publish(100, {"test.bin": (np.ones((6, 2)), PHOTOS)})
    data = load_dataset("cifar10")
    assert np.array_equal(np.concatenate([data.x_test, data.x_train]), PHOTOS)
    assert data.y_train.tolist() == [1, 2, 3, 4, 5]
    assert np.array_equal(benchmarks.load_cifar100_images(), PHOTOS)


def test_the_offline_files_of_cifar_are_merged_in_the_published_order(
    server, tmp_path, monkeypatch
):
    monkeypatch.setenv("IPBOOK_DATA", str(tmp_path))
    (tmp_path / "CIFAR10").mkdir()
    x, y = PHOTOS[:4], np.arange(4)
    for name, rows in {"cifar10": [2, 0], "cifar10_train_extra": [1, 3]}.items():
        arrays = {"x_train": x[rows], "y_train": y[rows], "x_test": x, "y_test": y}
        np.savez(tmp_path / "CIFAR10" / name, index_train=rows, **arrays)
    assert np.array_equal(load_dataset("cifar10").x_train, x)
    assert benchmarks.load_cifar10(at_least=2).y_train.tolist() == [0, 2]
    (tmp_path / "CIFAR10/cifar10.npz").write_bytes(b"PK\3\4 cut short")
    with pytest.raises(ValueError, match="cifar10.npz is damaged"):
        load_dataset("cifar10")
