"""Loading a model's weights in the form that this machine multiplies fastest."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from deconfound.errors import InputError
from deconfound.models.settings import ModelSettings

_TYPICAL_ROWS = 64


def load_model(settings: ModelSettings) -> Any:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    on_gpu = torch.cuda.is_available() and settings.gpus != 0
    if on_gpu and (settings.gpus or 1) > 1:
        raise InputError("model.gpus: the transformers engine uses one GPU per replica. Use vllm for more.")
    dtype = "float32" if settings.dtype == "auto" and not on_gpu else settings.dtype
    try:
        model: Any = AutoModelForCausalLM.from_pretrained(
            settings.name, revision=settings.revision, dtype=dtype, **settings.engine_args
        )
    except (OSError, TypeError, ValueError) as error:
        if (
            getattr(error, "errno", None) or "connect" in str(error).lower()
        ):  # a disk or a network: it may pass
            raise
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"model.name: transformers cannot load {settings.name} as a causal language model: {cause} "
            "Check model.name and model.engine_args."
        ) from error
    return model.to("cuda" if on_gpu else "cpu").eval()


class _PackedLinear(nn.Module):
    """oneDNN otherwise reorders a weight matrix for every product, which dominates at a few rows."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), _TYPICAL_ROWS)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, inputs: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, self._packed, self._bias, "none", [], "")
        return output


def pack_weights(model: Any) -> None:
    """The operators are private to torch, so a model that they fail on keeps its plain layers."""
    if model.device.type != "cpu" or model.dtype != torch.float32:
        return
    probe = torch.tensor([[5, 6]])
    originals = [
        (parent, name, child)
        for parent in model.modules()
        for name, child in parent.named_children()
        if type(child) is nn.Linear
    ]
    try:
        for parent, name, linear in originals:
            setattr(parent, name, _PackedLinear(linear))
        with torch.inference_mode():
            model(probe)
    except (AttributeError, RuntimeError, TypeError):
        for parent, name, linear in originals:
            setattr(parent, name, linear)
