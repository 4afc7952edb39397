import functools
import gzip
import hashlib
import http.server
import threading
from pathlib import Path

import pytest

from tnexp.data import downloads
from tnexp.data.registry import TABLES, load_dataset, original

from support import entropy, refusal, tnexp

# Rows, columns, entropy, and the NLL of independent columns and of a first-order Markov chain.
FINGERPRINTS = {
    "biofam": (2000, 16, 5.457506, 17.463741, 5.824651),
    "lymphography": (148, 19, 4.997212, 15.544063, 14.006086),
    "spect": (187, 23, 5.071124, 13.993388, 13.337964),
    "votes": (435, 17, 5.670673, 13.976157, 11.397286),
    "tumor": (339, 17, 5.530247, 9.595536, 9.195495),
    "flare": (1065, 13, 5.085546, 7.855955, 6.914581),
}
CONTENT = b"0,1,1\n" * 5000


@pytest.mark.parametrize("name", TABLES)
def test_the_tables_are_the_authors(name):
    codes = load_dataset(name).rows.codes
    singles = [entropy(column) for column in codes.T]
    markov = sum(entropy(codes[:, k : k + 2]) for k in range(len(singles) - 1)) - sum(singles[1:-1])
    found = (*codes.shape, entropy(codes), sum(singles), markov)
    assert found == pytest.approx(FINGERPRINTS[name], abs=1e-6)


def test_fetch_data_installs_the_tables_and_keeps_an_edited_one():
    assert "debd" in tnexp("fetch-data").stderr
    Path("datasets/spect.csv").write_text("mine")
    tnexp("fetch-data")
    for name in TABLES:
        assert Path(f"datasets/{name}.csv").read_bytes() == original(name).read_bytes()
    assert [path.read_text() for path in Path("datasets").glob("spect-*")] == ["mine"]


class Handler(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        content = source.read()
        output.write(content[:20] if Path(self.directory, "cut").exists() else content)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A group `toy` of two files, served on loopback from the folder `mirror`."""
    (folder := tmp_path / "mirror" / "toy").mkdir(parents=True)
    (folder / "a.data").write_bytes(CONTENT)
    (folder / "b.gz").write_bytes(gzip.compress(CONTENT))
    handler = functools.partial(Handler, directory=str(folder.parent))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        url, checksum = f"http://127.0.0.1:{httpd.server_port}", hashlib.sha256(CONTENT).hexdigest()
        files = [
            downloads.Download("toy", name, f"{url}/toy/{name}", checksum, how)
            for name, how in [("a.data", "file"), ("b.gz", "uncompressed")]
        ]
        monkeypatch.setattr(downloads, "catalogue", lambda: files)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield url
        httpd.shutdown()


def fetched():
    return {path.name: path.read_bytes() for path in Path("datasets/toy").iterdir()}


@pytest.mark.parametrize("source", ["origin", "url", "folder", "variable"])
def test_downloads_are_verified_unpacked_and_not_repeated(server, source, monkeypatch):
    if source == "variable":
        monkeypatch.setenv("TNEXP_DATA_MIRROR", "mirror")
        Path("mirror/cut").touch()  # so the server cannot be what answers
    tnexp(
        "fetch-data",
        "toy",
        *{"url": ["--from", server], "folder": ["--from", "mirror"]}.get(source, []),
    )
    Path("mirror/toy/a.data").unlink()
    tnexp("fetch-data", "toy")
    assert fetched() == {"a.data": CONTENT, "b": CONTENT}


@pytest.mark.parametrize(
    ("file", "cause"), [("cut", "could not be fetched"), ("toy/a.data", "checksum is wrong")]
)
def test_a_bad_download_names_its_url_and_leaves_nothing(server, file, cause):
    Path("mirror", file).write_text("other")
    message = tnexp("fetch-data", "toy", status=1).stderr
    assert f"{server}/toy/a.data" in message
    assert cause in message
    assert fetched() == {}


def test_an_absent_file_fails_but_the_others_arrive(server):
    Path("mirror/toy/a.data").unlink()
    assert "a.data: no such file" in tnexp("fetch-data", "toy", status=1).stderr
    assert fetched() == {"b": CONTENT}


def test_an_unknown_group_gets_the_valid_names():
    assert "'mnist'" in refusal("fetch-data", "mnsit")
