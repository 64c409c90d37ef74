"""A published file's bytes: from the folder that DECONFOUND_DATA names, or else from its publisher."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote
from zipfile import ZipFile

from deconfound.errors import InputError
from deconfound.store.location import user_cache

FOLDER_VARIABLE = "DECONFOUND_DATA"
HOST = "https://raw.githubusercontent.com"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Zipped:
    member: str
    sha256: str
    """The archive's own."""


@dataclass(frozen=True)
class PublishedFile:
    path: str
    """Below the local folder."""
    remote: str
    """Owner, repository, commit and path."""
    sha256: str
    zipped: Zipped | None = None

    @property
    def url(self) -> str:
        return f"{HOST}/{quote(self.remote)}"

    @property
    def origin(self) -> str:
        return f'"{self.zipped.member}" in {self.url}' if self.zipped else self.url


def fetch(file: PublishedFile, credit: str) -> bytes:
    """The checksum holds for a local copy too: a benchmark's name stands for exactly these rows."""
    folder = os.environ.get(FOLDER_VARIABLE)
    content = _local(file, Path(folder).expanduser()) if folder else _downloaded(file, credit)
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise InputError(
            f"{Path(folder, file.path) if folder else file.origin}: differs from the published file, whose "
            f"SHA-256 is {file.sha256}. Replace it with {file.origin}, or read your copy by its path."
        )
    return content


def _local(file: PublishedFile, folder: Path) -> bytes:
    try:
        return (folder / file.path).read_bytes()
    except OSError as error:
        raise InputError(
            f"{folder / file.path}: cannot be read ({error.strerror}). Save {file.origin} there, "
            f"or unset {FOLDER_VARIABLE} to have it downloaded."
        ) from None


def _downloaded(file: PublishedFile, credit: str) -> bytes:
    import pooch
    from requests import RequestException

    def download(url: str, output: str, registry: object) -> None:
        log.warning("Downloading %s. %s", url, credit)
        pooch.HTTPDownloader()(url, output, registry)

    pooch.get_logger().setLevel(logging.WARNING)
    cache = user_cache("data")
    name, sha256 = (f"{file.path}.zip", file.zipped.sha256) if file.zipped else (file.path, file.sha256)
    by_hand = f"save {file.origin} as {file.path} in a folder, and set {FOLDER_VARIABLE} to that folder."
    try:
        path = pooch.retrieve(file.url, f"sha256:{sha256}", fname=name, path=cache, downloader=download)
    except RequestException as error:
        cause = "no connection" if error.response is None else f"HTTP {error.response.status_code}"
        raise InputError(f"{file.path}: cannot be downloaded ({cause}). Try again, or {by_hand}") from None
    except ValueError:
        raise InputError(
            f"{file.path}: the download does not have the published checksum {sha256}, and was discarded. "
            f"A proxy may have changed it. Try again, or {by_hand}"
        ) from None
    except OSError as error:
        raise InputError(
            f"{cache}: cannot hold downloads ({error.strerror or error}). Set XDG_CACHE_HOME to a folder "
            "that you can write to."
        ) from None
    if file.zipped is None:
        return Path(path).read_bytes()
    with ZipFile(path) as archive:
        return archive.read(file.zipped.member)
