"""How a model is tuned with LoRA."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LoraSettings:
    epochs: int = 1
    batch_size: int = 8
    learning_rate: float = 1e-3
    rank: int = 8
    seed: int = 0
