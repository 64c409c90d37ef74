"""Hugging Face datasets, by name or from a local folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from deconfound.data.files import one_line
from deconfound.data.findings import listed, quoted
from deconfound.data.limits import check_rows
from deconfound.data.settings import Source
from deconfound.data.tables.row import Request, Row
from deconfound.errors import InputError


def dataset_rows(source: Source, usual_split: str, request: Request, *, class_names: bool) -> Iterator[Row]:
    """With `class_names`, a column of class numbers reads as the names that the dataset gives them."""
    split, dataset = _choose_split(source, _load(source), usual_split)
    file = f"{source.dataset} ({split})"
    check_rows(file, len(dataset))
    names = tuple(dataset.column_names)
    used = dataset.select_columns([name for name in names if request.wants(name)] or list(names[:1]))
    classes = {
        name: dict(enumerate(feature.names))
        for name, feature in used.features.items()
        if class_names and hasattr(feature, "int2str")
    }
    number = 0
    for batch in used.with_format("arrow").iter(batch_size=256):
        for values in batch.to_pylist():
            number += 1
            for name, known in classes.items():
                values[name] = known.get(values[name])  # a withheld label is -1
            yield Row(file, f"row {number}", names, [values.get(name) for name in names])


def _load(source: Source) -> Any:
    name = str(source.dataset)
    try:
        import datasets
    except ImportError as error:
        raise InputError(
            f"{name}: reading a dataset needs an extra. Install deconfound[datasets]."
        ) from error
    try:
        if any((Path(name) / saved).is_file() for saved in ("dataset_dict.json", "state.json")):
            return datasets.load_from_disk(name)
        return datasets.load_dataset(name, source.config)
    except Exception as error:  # the library has no common base for its errors
        cause = one_line(error.__cause__ or error)
        raise InputError(f"{name}: cannot load the dataset ({cause}). Check its name and config.") from error


def _choose_split(source: Source, loaded: Any, usual: str) -> tuple[str, Any]:
    splits = loaded if isinstance(loaded, dict) else {source.split or usual: loaded}
    split = source.split or (next(iter(splits)) if len(splits) == 1 else usual)
    if split not in splits:
        raise InputError(
            f"{source.dataset}: has no split {quoted(split)}. Set split to one of {listed(splits)}."
        )
    return split, splits[split]
