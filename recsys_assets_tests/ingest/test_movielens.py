import hashlib
import threading
import zipfile
from datetime import UTC, datetime
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pyarrow.parquet as pq
import pytest

from recsys_assets.errors import RecsysError
from recsys_assets.ingest import movielens

FILES = {
    "ratings.dat": b"1::10::5::946684800\n2::20::3::946684860\n",
    "movies.dat": '10::Café: "Noël" (1995)::Comedy|Drama\n20::Quiet Harbour, The (1980)::Horror\n'.encode("latin-1"),
    "users.dat": b"1::F::25::10::01234\n2::M::56::0::56789\n",
}


def write_zip(path, files=FILES):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(f"ml-1m/{name}", content)
    return path


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """Stands in for GroupLens on loopback, serving `tmp_path`."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(movielens, "URL", f"http://127.0.0.1:{server.server_port}/ml-1m.zip")
        monkeypatch.setattr(movielens, "CHECKSUMS", {name: hashlib.md5(FILES[name]).hexdigest() for name in FILES})
        yield server
        server.shutdown()


def test_a_zip_becomes_the_three_tables(tmp_path, capsys):
    paths = movielens.fetch(write_zip(tmp_path / "copy.zip"), tmp_path / "raw")
    assert {name: pq.read_table(path).to_pylist()[0] for name, path in paths.items()} == {
        "events": {"user_id": "1", "item_id": "10", "rating": 5, "timestamp": datetime(2000, 1, 1, tzinfo=UTC)},
        "items": {"item_id": "10", "title": 'Café: "Noël" (1995)', "categories": ["Comedy", "Drama"]},
        "users": {"user_id": "1", "gender": "F", "age": 25, "occupation": "10"},
    }
    credit = capsys.readouterr().err
    assert "GroupLens" in credit
    assert "no redistribution or commercial use" in credit


def test_a_download_gives_the_same_files_as_a_copy(publisher, tmp_path):
    copied = movielens.fetch(write_zip(tmp_path / "ml-1m.zip"), tmp_path / "copied")
    downloaded = movielens.fetch(None, tmp_path / "downloaded")
    assert all(downloaded[name].read_bytes() == copied[name].read_bytes() for name in copied)


def test_an_altered_download_is_refused(publisher, tmp_path):
    write_zip(tmp_path / "ml-1m.zip", FILES | {"ratings.dat": b"1::10::1::946684800\n"})
    with pytest.raises(RecsysError, match=r"checksum of ratings\.dat"):
        movielens.fetch(None, tmp_path / "raw")
    assert not (tmp_path / "raw").exists()


def test_a_missing_download_is_explained(publisher, tmp_path):
    with pytest.raises(RecsysError, match=r"Can't download MovieLens 1M: HTTP Error 404.*\nDownload .* yourself"):
        movielens.fetch(None, tmp_path / "raw")


def test_no_connection_is_explained(publisher, tmp_path):
    publisher.shutdown()
    publisher.server_close()
    with pytest.raises(RecsysError, match="Can't download MovieLens 1M"):
        movielens.fetch(None, tmp_path / "raw")


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(RecsysError, match=r"nowhere\.zip: can't read it \(No such file"):
        movielens.fetch(tmp_path / "nowhere.zip", tmp_path / "raw")


@pytest.mark.parametrize(
    "write",
    [
        lambda path: path.write_text("<html>Sign in</html>"),
        lambda path: write_zip(path, {"u.data": b"1\t2\t3\t4\n"}),
        lambda path: write_zip(path, FILES | {"ratings.dat": b"1,10,5,946684800\n"}),
        lambda path: write_zip(path, FILES | {"ratings.dat": b"1::10::five::946684800\n"}),
    ],
    ids=["no zip", "other files", "other separator", "no number"],
)
def test_a_wrong_zip_is_refused(write, tmp_path):
    write(tmp_path / "wrong.zip")
    with pytest.raises(RecsysError, match=r"wrong\.zip: this is not the MovieLens 1M zip"):
        movielens.fetch(tmp_path / "wrong.zip", tmp_path / "raw")
    assert not (tmp_path / "raw").exists()
