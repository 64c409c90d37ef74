"""Published layouts, by the name that `format` gives them: (content, file name) -> records."""

from collections.abc import Callable, Iterable

from deconfound.data.formats.arts import read_arts
from deconfound.data.formats.fever import read_fever_symmetric
from deconfound.data.formats.semeval import read_semeval
from deconfound.data.record import Record

Format = Callable[[bytes, str], Iterable[Record]]

FORMATS: dict[str, Format] = {
    "arts": read_arts,
    "fever-symmetric": read_fever_symmetric,
    "semeval": read_semeval,
}
