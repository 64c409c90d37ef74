"""Published layouts, by the name that `format` gives them: (content, file name) -> records."""

from collections.abc import Callable, Iterable

from deconfound.data.formats.arts import read_arts
from deconfound.data.formats.bigbench import read_adce, read_bigbench
from deconfound.data.formats.fever import read_fever_symmetric
from deconfound.data.formats.semeval import read_semeval
from deconfound.data.record import Record

Format = Callable[[bytes, str], Iterable[Record]]

FORMATS: dict[str, Format] = {
    "adce": read_adce,
    "arts": read_arts,
    "bigbench": read_bigbench,
    "fever-symmetric": read_fever_symmetric,
    "semeval": read_semeval,
}
