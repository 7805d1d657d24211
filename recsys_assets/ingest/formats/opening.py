"""Telling a file's format from its content, and unpacking it."""

import dataclasses
import gzip
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree.ElementTree import ParseError

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from recsys_assets.errors import RecsysError
from recsys_assets.ingest.formats.delimited import read_delimited
from recsys_assets.ingest.formats.limits import check_unpacked
from recsys_assets.ingest.formats.nesting import with_parts
from recsys_assets.ingest.formats.parquet import is_parquet, naming_damage, read_parquet
from recsys_assets.ingest.formats.parts import choose_parts
from recsys_assets.ingest.formats.records import is_json, read_records
from recsys_assets.ingest.formats.sheet import Field, File, Sheet
from recsys_assets.ingest.formats.workbook import read_workbook
from recsys_assets.ingest.names import plain
from recsys_assets.ingest.sources import is_data, partition_folders
from recsys_assets.ingest.sql import cause, literal

_DAMAGED = (OSError, EOFError, zlib.error, zipfile.BadZipFile, ParseError, pa.ArrowException, duckdb.Error)
_UNSUPPORTED = {
    rb"\xd0\xcf\x11\xe0": "an old or password-protected Excel file",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|.{257}ustar": "an archive other than gzip or zip",
    rb"SQLite format|.{8}DUCK": "a database",
    rb"ARROW1|Obj\x01|\x80[\x04\x05]\x95": "an Arrow, Avro or pickle file",
    rb"%PDF|\s*<(\?xml|!DOCTYPE|html)": "a PDF, XML or HTML document",
}
_MAX_NESTING = 3


def open_sheets(db: DuckDBPyConnection, file: File, depth: int = 0) -> Iterator[Sheet]:
    """The tables in a file. Each can be queried until the next is asked for."""
    try:
        with file.path.open("rb") as stream:
            start = stream.read(512)
        if not start and not depth:
            raise RecsysError(
                f"{file.name}: the file is empty (0 bytes), so its export may have failed. Send it again."
            )
        if start.startswith((b"\x1f\x8b", b"PK\x03\x04", b"PK\x05\x06")):
            if depth == _MAX_NESTING:
                raise RecsysError(f"{file.name}: archives within archives. Unpack it yourself.")
            yield from _open_zip(db, file, depth) if start.startswith(b"PK") else _open_gzip(db, file, depth)
        elif sheet := _read(db, file, start):
            with naming_damage(file):
                sheet = with_parts(db, sheet)
            yield _with_partitions(sheet)
    except UnicodeError as error:
        wide = start.startswith((b"\xff\xfe", b"\xfe\xff"))
        raise RecsysError(
            f"{file.name}: not {file.layout.encoding} text{_near(error)}. Set {file.setting('encoding')} to the "
            f"""file's encoding, probably "{"utf-16" if wide else "cp1252" if file.is_utf8 else "utf-8"}"."""
        ) from None
    except _DAMAGED as error:
        raise RecsysError(f"{file.name}: can't be read: {cause(error)}. If it was cut short, send it again.") from None


def _near(error: UnicodeError) -> str:
    if not isinstance(error, UnicodeDecodeError):
        return ""
    return f" near {error.object[max(error.start - 20, 0) : error.end + 10].decode('ascii', 'replace')!r}"


def _read(db: DuckDBPyConnection, file: File, start: bytes) -> Sheet | None:
    if is_parquet(file):
        return read_parquet(db, file)
    for signature, what in _UNSUPPORTED.items():
        if re.match(signature, start, re.DOTALL):
            raise RecsysError(f"{file.name}: this is {what}. Save it as CSV, JSON Lines, Parquet or xlsx.")
    return read_records(db, file) if is_json(file) else read_delimited(db, file)


def _open_gzip(db: DuckDBPyConnection, file: File, depth: int) -> Iterator[Sheet]:
    with gzip.open(file.path) as stream:
        yield from _open_unpacked(db, file, stream, file.name, depth)


def _open_zip(db: DuckDBPyConnection, file: File, depth: int) -> Iterator[Sheet]:
    with zipfile.ZipFile(file.path) as archive:
        members = {member.filename: member for member in archive.infolist() if not member.is_dir()}
        check_unpacked(file.name, sum(member.file_size for member in members.values()), file.path.stat().st_size)
        if "xl/workbook.xml" in members:
            yield from read_workbook(db, file)
            return
        if "mimetype" in members or "[Content_Types].xml" in members:
            raise RecsysError(f"{file.name}: this is an office document other than xlsx. Save it as xlsx or CSV.")
        for name in choose_parts(file, sorted(name for name in members if is_data(PurePosixPath(name)))):
            try:
                stream = archive.open(name)
            except RuntimeError as error:  # a password, or a rare kind of compression
                raise RecsysError(f"{file.name}: {error}. Unpack it yourself.") from None
            assert isinstance(stream, io.BufferedIOBase)
            with stream:
                yield from _open_unpacked(db, file, stream, f"{file.name}/{name}", depth)


def _open_unpacked(
    db: DuckDBPyConnection, packed: File, stream: io.BufferedIOBase, name: str, depth: int
) -> Iterator[Sheet]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "unpacked")
        with path.open("wb") as target:
            while chunk := stream.read(1 << 22):
                target.write(chunk)
                check_unpacked(name, target.tell(), packed.path.stat().st_size)
        yield from open_sheets(db, dataclasses.replace(packed, path=path, name=name), depth + 1)


def _with_partitions(sheet: Sheet) -> Sheet:
    own = {plain(field.name) for field in sheet.fields}
    pairs = (unquote(folder).split("=", 1) for folder in partition_folders(PurePosixPath(sheet.file.name)))
    extra = [Field(name, literal(value), own=False) for name, value in pairs if plain(name) not in own]
    return dataclasses.replace(sheet, fields=sheet.fields + extra)
