"""MovieLens 1M, from its publisher or from a copy of the zip, as the product's three tables."""

import hashlib
import http.client
import io
import urllib.request
import zipfile
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from recsys_assets import progress, storage
from recsys_assets.errors import RecsysError

URL = "https://files.grouplens.org/datasets/movielens/ml-1m.zip"
CHECKSUMS = {
    "ratings.dat": "a89aa3591bc97d6d4e0c89459ff39362",
    "movies.dat": "ef9fd9ff8d1b33faf73e2122c371e910",
    "users.dat": "681c0711d0d4548cd3d4718a49c2dcd8",
}
CREDIT = (
    "MovieLens 1M is by GroupLens Research, University of Minnesota (Harper and Konstan, ACM TiiS 5(4), 2015): "
    "for research use with acknowledgement; no redistribution or commercial use without their permission."
)


def fetch(source: Path | None, folder: Path) -> dict[str, Path]:
    """Write `events`, `items` and `users` into `folder`, from the zip at `source` or else from a download."""
    progress.say(CREDIT)
    try:
        with zipfile.ZipFile(source or _download()) as archive:
            files = {name: archive.read(f"ml-1m/{name}") for name in CHECKSUMS}
        if source is None:
            _verify(files)
        tables = _tables(files)
    except OSError as error:
        raise _refusal(f"{source}: can't read it ({error.strerror})") from error
    except (zipfile.BadZipFile, zlib.error, KeyError, pa.ArrowInvalid) as error:
        raise _refusal(f"{source or URL}: this is not the MovieLens 1M zip ({error.args[0]})") from error
    paths = {name: folder / f"movielens-1m-{name}.parquet" for name in tables}
    for name, path in paths.items():
        with storage.replacing(path) as draft:
            pq.write_table(tables[name], draft)
    return paths


def _download() -> io.BytesIO:
    progress.say(f"Downloading {URL} (6 MB)")
    try:
        with urllib.request.urlopen(URL, timeout=60) as response:
            return io.BytesIO(response.read())
    except (OSError, http.client.HTTPException) as error:
        raise _refusal(f"Can't download MovieLens 1M: {error}") from error


def _verify(files: dict[str, bytes]) -> None:
    for name, content in files.items():
        if hashlib.md5(content, usedforsecurity=False).hexdigest() != CHECKSUMS[name]:
            raise _refusal(f"{URL}: the checksum of {name} is not the published one")


def _refusal(cause: str) -> RecsysError:
    return RecsysError(f"{cause}.\nDownload {URL} yourself, and give the path of that zip.")


def _tables(files: dict[str, bytes]) -> dict[str, pa.Table]:
    events = _read(files["ratings.dat"], ["user_id", "item_id", "rating", "timestamp"])
    items = _read(files["movies.dat"], ["item_id", "title", "categories"])
    users = _read(files["users.dat"], ["user_id", "gender", "age", "occupation", "zip"])
    events["rating"] = events["rating"].cast(pa.float32())
    events["timestamp"] = events["timestamp"].cast(pa.int64()).cast(pa.timestamp("s", "UTC"))
    items["categories"] = pc.split_pattern(items["categories"], "|")
    users["age"] = users["age"].cast(pa.int32())
    del users["zip"]  # with age and gender, it comes close to naming a person
    return {"events": pa.table(events), "items": pa.table(items), "users": pa.table(users)}


def _read(content: bytes, names: list[str]) -> dict[str, pa.ChunkedArray]:
    """Columns of text. The files part them by `::`, and Arrow takes only one character."""
    table = pyarrow.csv.read_csv(
        io.BytesIO(content.replace(b"::", b"\t")),
        pyarrow.csv.ReadOptions(column_names=names, encoding="latin-1"),
        pyarrow.csv.ParseOptions(delimiter="\t", quote_char=False),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
    )
    return {name: table[name] for name in names}
