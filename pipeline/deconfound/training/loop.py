"""The training loop that every worker runs. It needs torch's process group, if any, and nothing of Ray."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from deconfound.errors import DeconfoundError
from deconfound.hashing import derive_seed
from deconfound.models.encoder import Encoder
from deconfound.models.settings import AlignSettings
from deconfound.store.location import Location
from deconfound.training.checkpoint import Checkpoint
from deconfound.training.infonce import backpropagate


def train(
    encoder: Encoder,
    pairs: Sequence[tuple[str, str]],
    settings: AlignSettings,
    *,
    seed: int,
    checkpoint_file: Location,
    hold_bytes: int,
) -> Iterator[list[float]]:
    """Tune `encoder` in place. Yields the finished epochs' losses: once on resuming, then after each epoch.

    Order and dropout are derived from the step's number, so a checkpoint needs no random state.
    """
    chains, paraphrases = zip(*pairs, strict=True)
    tokens = list(zip(encoder.tokenize(chains), encoder.tokenize(paraphrases), strict=True))
    optimizer = torch.optim.AdamW(encoder.model.parameters(), lr=settings.learning_rate, fused=True)
    checkpoint = Checkpoint(checkpoint_file, encoder.model, optimizer)
    sizes = [len(batch) for batch in epoch_batches(len(pairs), settings.batch_size, seed)]
    steps = settings.epochs * len(sizes)

    losses = checkpoint.restore()
    yield _by_epoch(losses, sizes)
    for step in range(len(losses), steps):
        epoch, position = divmod(step, len(sizes))
        batch = epoch_batches(len(pairs), settings.batch_size, derive_seed(seed, "order", epoch))[position]
        loss = backpropagate(
            encoder,
            [tokens[i] for i in batch],
            temperature=settings.temperature,
            seed=derive_seed(seed, "dropout", step),
            hold_bytes=hold_bytes,
        )
        if not math.isfinite(loss):
            raise DeconfoundError(
                f"Encoder alignment diverged in epoch {epoch + 1}. Lower encoder.align.learning_rate."
            )
        optimizer.step()
        losses.append(loss)
        if step + 1 < steps:
            checkpoint.save_if_due(losses)
        if position + 1 == len(sizes):
            yield _by_epoch(losses, sizes)
    encoder.model.eval()


def epoch_batches(count: int, batch_size: int, seed: int) -> list[list[int]]:
    """A shuffle of all pairs, in batches. A lone last pair would have no negative, so it joins the others."""
    order = np.random.default_rng(seed).permutation(count)
    return [batch.tolist() for batch in np.split(order, range(batch_size, count - 1, batch_size))]


def _by_epoch(losses: list[float], sizes: list[int]) -> list[float]:
    epochs = len(losses) // len(sizes)
    table = np.reshape(losses[: epochs * len(sizes)], (epochs, len(sizes)))
    return [float(loss) for loss in table @ sizes / sum(sizes)]
