import os
import shutil

import pytest

from deconfound.errors import InputError
from deconfound.models.identity import find_checkpoint, model_identity, require_unchanged
from deconfound.models.settings import ModelSettings


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "latest").mkdir()
    (folder / "config.json").write_text('{"dtype": "bfloat16"}')
    for name in ("model.safetensors", "tokenizer.json", "chat_template.jinja", "README.md", "optimizer.pt"):
        (folder / name).write_text("first")
    return folder


def fingerprint(folder):
    return find_checkpoint(str(folder), None, "model").fingerprint


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "chat_template.jinja"])
def test_new_contents_under_an_old_name_are_another_model(folder, name):
    before = fingerprint(folder)
    (folder / name).write_text("other")
    assert fingerprint(folder) != before


def test_a_copy_elsewhere_is_the_same_model(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    (copy / "README.md").write_text("other")
    (copy / "optimizer.pt").unlink()
    assert fingerprint(copy) == fingerprint(folder)


def test_precision_and_quantisation_identify_a_model_and_capacity_does_not(folder):
    def identity(dtype="float32", **settings):
        checkpoint = find_checkpoint(str(folder), None, "model")
        return model_identity(ModelSettings(name=str(folder), **settings), checkpoint, dtype)

    assert identity(replicas=4, engine="vllm", engine_args={"gpu_memory_utilization": 0.5}) == identity()
    assert identity("bfloat16") != identity()
    assert identity(engine_args={"quantization": "fp8"}) != identity()


def test_a_hub_model_is_pinned_to_a_commit():
    checkpoint = find_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct", None, "model")
    assert len(checkpoint.revision) == 40
    assert checkpoint.dtype == "bfloat16"


def test_a_folder_without_weights_is_refused(folder):
    (folder / "model.safetensors").unlink()
    with pytest.raises(InputError, match="holds no weights"):
        fingerprint(folder)


def test_weights_replaced_during_a_run_are_noticed_and_a_mere_copy_is_not(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(b"old")
    checkpoint = find_checkpoint(str(tmp_path), None, "model")
    os.utime(weights, (0, 0))
    require_unchanged(str(tmp_path), checkpoint)
    weights.write_bytes(b"newer")
    with pytest.raises(InputError, match="when this run began"):
        require_unchanged(str(tmp_path), checkpoint)
