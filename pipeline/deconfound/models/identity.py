"""Which model a name stands for, found without loading its weights."""

import hashlib
import json
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from deconfound.errors import InputError
from deconfound.hashing import digest
from deconfound.models.settings import ModelSettings

_WEIGHTS = ("*.safetensors", "pytorch_model*.bin")
_DESCRIPTIONS = (
    "*config.json",
    "*/config.json",
    "*token*",
    "vocab*",
    "merges.txt",
    "*.model",
    "chat_template*",
)
_CAPACITY_ARGUMENTS = frozenset(
    """cpu_offload_gb distributed_executor_backend enable_chunked_prefill enable_prefix_caching enforce_eager
    block_size download_dir gpu_memory_utilization kv_cache_memory_bytes max_num_batched_tokens max_num_seqs
    tensor_parallel_size""".split()  # noqa: SIM905
)


class Forbidden(InputError):
    """The hub will not give this user the model. The job itself may be sound."""


@dataclass(frozen=True)
class Checkpoint:
    fingerprint: str
    """Of the weights, the tokenizer and the chat template."""
    revision: str | None
    """The hub commit that every worker loads; None for a folder."""
    dtype: str
    """The precision in which the weights were published."""
    stamp: str | None = None
    """Of a folder's file sizes and times, which is quick to take again."""


def find_checkpoint(name: str, revision: str | None, section: str) -> Checkpoint:
    """`section` is the part of the job file that names the model."""
    folder = Path(name)
    if folder.is_dir():
        return Checkpoint(
            _hash_folder(folder, section), None, _dtype(folder / "config.json", section), _stamp(folder)
        )
    if folder.is_absolute():
        raise InputError(f"{section}.name: there is no folder {name}. Give a model's folder or its hub name.")
    config = _download_config(name, revision, section)
    commit = config.parent.name
    return Checkpoint(digest(name, commit), commit, _dtype(config, section))


def require_unchanged(name: str, checkpoint: Checkpoint) -> None:
    """A trainer may overwrite a folder during a run, and its answers would be stored as the old model's."""
    folder = Path(name)
    if checkpoint.stamp in (None, _stamp(folder)) or _hash_folder(folder, "model") == checkpoint.fingerprint:
        return
    raise InputError(
        f"{name} is not the model that it was when this run began. Name a folder that stays as it is, "
        "and is the same on every node."
    )


def model_identity(
    settings: ModelSettings, checkpoint: Checkpoint | None, dtype: str | None
) -> dict[str, object]:
    """What decides a model's replies, by job key."""
    arguments = {key: value for key, value in settings.engine_args.items() if key not in _CAPACITY_ARGUMENTS}
    if checkpoint:
        files = {"fingerprint": checkpoint.fingerprint}
        return {"model.name": files, "model.dtype": dtype, "model.engine_args": arguments}
    return {
        "model.name": settings.name,
        "model.base_url": (settings.base_url or "").rstrip("/"),
        "model.revision": settings.revision,
        "model.engine_args": arguments,
    }


def _files(folder: Path) -> set[Path]:
    return {file for pattern in _WEIGHTS + _DESCRIPTIONS for file in folder.glob(pattern) if file.is_file()}


def _stamp(folder: Path) -> str:
    return digest({str(file): (file.stat().st_size, file.stat().st_mtime_ns) for file in _files(folder)})


def _hash_folder(folder: Path, section: str) -> str:
    if not any(any(folder.glob(pattern)) for pattern in _WEIGHTS):
        raise InputError(
            f"{section}.name: {folder} holds no weights. Give a folder that save_pretrained wrote."
        )
    hashes = {}
    for file in _files(folder):
        with file.open("rb") as content:
            hashes[file.relative_to(folder).as_posix()] = hashlib.file_digest(content, "sha256").hexdigest()
    return digest(hashes)


def _download_config(name: str, revision: str | None, section: str) -> Path:
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, RevisionNotFoundError

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision))
    except RevisionNotFoundError as error:
        raise InputError(
            f'{section}.revision: "{name}" has no revision "{revision}". Correct or remove it.'
        ) from error
    except (OSError, ValueError, EntryNotFoundError) as error:
        answer = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        if isinstance(error, GatedRepoError) or getattr(answer, "status_code", None) == HTTPStatus.FORBIDDEN:
            raise Forbidden(
                f'{section}.name: the Hugging Face hub refuses "{name}". If it is gated, accept its terms '
                "there and set HF_TOKEN."
            ) from error
        endpoint = " For a model behind an API, set model.engine to openai." if section == "model" else ""
        raise InputError(
            f'{section}.name: "{name}" is not a folder, and could not be fetched from the Hugging Face hub. '
            f"Check its spelling and your connection.{endpoint}"
        ) from error


def _dtype(config_file: Path, section: str) -> str:
    try:
        config = json.loads(config_file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{section}.name: {config_file} is missing or not JSON. Give a folder from save_pretrained."
        ) from error
    dtype = config.get("dtype") or config.get("torch_dtype")
    return dtype if dtype in ("bfloat16", "float16") else "float32"
