"""From a path, folder, glob or URI to open files."""

import gzip
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO

import pyarrow.fs as pafs

from deconfound.data.limits import check_size
from deconfound.errors import InputError, did_you_mean
from deconfound.store.location import Location

TABLE_FORMATS = ("csv", "tsv", "json", "jsonl", "parquet", "xlsx")
CHUNK = 2**20
_WILDCARD = re.compile(r"[*?\[]")
_NOT_DATA = ("_", "~$")  # Spark's markers, Excel's lock files


def extension(name: str) -> str:
    suffix = Path(name.lower().removesuffix(".gz")).suffix.removeprefix(".")
    return {"ndjson": "jsonl", "tab": "tsv", "xlsm": "xlsx"}.get(suffix, suffix)


def shown(file: Location) -> str:
    """A file's name for messages: from the working directory where it is inside, never with credentials."""
    if file.is_local and Path(file.path).is_relative_to(Path.cwd()):
        return str(Path(file.path).relative_to(Path.cwd()))
    return str(file)


def find_files(path: str, *, any_extension: bool = False) -> list[Location]:
    """The files that a path names, in order of name. A name that exists is never read as a glob."""
    where = Location.of(path)
    try:
        if _is_folder(where):
            files = [f for f in _visible(where) if not _is_folder(f)]
            if tables := [f for f in files if any_extension or extension(f.name) in TABLE_FORMATS]:
                return tables
            kinds = ", ".join(TABLE_FORMATS)
            raise InputError(f"{shown(where)}: the folder holds no table ({kinds}). Name a file or a glob.")
        if where.exists():
            return [where]
        root, pattern = _split_glob(where)
        if any(map(_WILDCARD.search, pattern)):
            if found := {file.path: file for file in _matches(root, pattern)}:
                return [found[name] for name in sorted(found)]
            raise InputError(f"{shown(where)}: no file matches. Check the pattern.")
        neighbours = [f.name for f in where.parent.children()] if _is_folder(where.parent) else []
    except OSError as error:
        raise InputError(f"{shown(where)}: cannot be opened ({one_line(error)}).") from error
    raise InputError(
        f"{shown(where)}: no such file.{did_you_mean(where.name, neighbours) or ' Check the path.'}"
    )


def files_below(folder: Path) -> list[Path]:
    """Every file of a local folder, at any depth, without hidden ones. A missing folder holds none."""
    inside = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return sorted(folder.resolve() / f for f in inside if not any(part.startswith(".") for part in f.parts))


@contextmanager
def opened(file: Location) -> Iterator[IO[bytes]]:
    """A seekable stream of the file's content, unpacked if it is gzip, whatever its name says."""
    name = shown(file)
    with ExitStack() as stack:
        try:
            size = file.fs.get_file_info(file.path).size or 0
            check_size(name, size)
            stream: IO[bytes]
            if file.is_local and Path(file.path).is_file():
                stream = stack.enter_context(Path(file.path).open("rb"))
            else:
                with file.fs.open_input_stream(file.path, compression=None) as remote:
                    stream = stack.enter_context(_spooled(remote, name, None))
            packed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            if packed:
                stream = stack.enter_context(_spooled(gzip.GzipFile(fileobj=stream), name, size))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{name}: the gzip file is damaged or cut short. Copy it again.") from error
        except OSError as error:
            raise InputError(f"{name}: cannot be read ({one_line(error)}).") from error
        yield stream


def one_line(error: BaseException) -> str:
    return " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")[:300]


@contextmanager
def _spooled(stream: IO[bytes] | gzip.GzipFile, name: str, packed: int | None) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile() as copy:
        while chunk := stream.read(CHUNK):
            copy.write(chunk)
            check_size(name, copy.tell(), packed)
        copy.seek(0)
        yield copy


def _is_folder(where: Location) -> bool:
    return bool(where.fs.get_file_info(where.path).type == pafs.FileType.Directory)


def _visible(folder: Location) -> list[Location]:
    return [child for child in folder.children() if not child.name.startswith(_NOT_DATA)]


def _split_glob(pattern: Location) -> tuple[Location, list[str]]:
    """The folder to search from, which may have brackets in its own name, and the parts below it."""
    root, parts = pattern, list[str]()
    while _WILDCARD.search(root.path) and not root.exists() and root.parent.path != root.path:
        parts.insert(0, root.name)
        root = root.parent
    return root, parts


def _matches(where: Location, parts: Sequence[str]) -> Iterator[Location]:
    if not _is_folder(where):
        if not parts or list(parts) == ["**"]:
            yield where
    elif parts:
        if parts[0] == "**":
            yield from _matches(where, parts[1:])
        for child in _visible(where):
            if parts[0] == "**":
                yield from _matches(child, parts)
            elif fnmatchcase(child.name, parts[0]):
                yield from _matches(child, parts[1:])
