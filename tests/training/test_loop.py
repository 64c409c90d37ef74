import os
import random
from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deconfound.errors import DeconfoundError
from deconfound.models.encoder import Encoder
from deconfound.models.settings import AlignSettings
from deconfound.store.location import Location
from deconfound.training import checkpoint
from deconfound.training.infonce import train_encoder
from deconfound.training.loop import epoch_batches

SETTINGS = AlignSettings(epochs=4, batch_size=4, learning_rate=1e-3)


def training(encoder, pairs, file, settings=SETTINGS, seed=0):
    return train_encoder(
        encoder, pairs, settings, seed=seed, checkpoint_file=Location.of(file), hold_bytes=2**31
    )


@pytest.fixture
def checkpoint_every_step(monkeypatch):
    monkeypatch.setattr(checkpoint, "_WORK_PER_WRITE", 0)


@given(st.integers(2, 300), st.integers(2, 130), st.integers(0, 99))
def test_an_epoch_holds_every_pair_once_and_every_pair_has_a_negative(count, batch_size, seed):
    *full, last = batches = epoch_batches(count, batch_size, seed)
    assert sorted(i for batch in batches for i in batch) == list(range(count))
    assert all(len(batch) == batch_size for batch in full)
    assert 2 <= len(last) <= batch_size + 1


def test_resuming_skips_finished_epochs_and_equals_an_uninterrupted_run(
    tiny, pairs, tmp_path, checkpoint_every_step
):
    whole, resumed = Encoder(tiny), Encoder(tiny)
    expected = list(training(whole, pairs[:10], tmp_path / "whole"))
    list(islice(training(Encoder(tiny), pairs[:10], tmp_path / "cut"), 3))

    reports = list(training(resumed, pairs[:10], tmp_path / "cut"))
    assert [len(losses) for losses in reports] == [2, 3, 4]
    assert reports[-1] == pytest.approx(expected[-1], rel=1e-6)
    np.testing.assert_allclose(resumed.embed(pairs[-1]), whole.embed(pairs[-1]), atol=1e-6)


def test_a_damaged_checkpoint_starts_again_and_a_killed_write_is_removed(
    tiny, pairs, tmp_path, checkpoint_every_step
):
    file, abandoned = tmp_path / "checkpoint.pt", tmp_path / ".checkpoint.pt.1234.tmp"
    expected = list(training(Encoder(tiny), pairs[:4], file))
    file.write_bytes(file.read_bytes()[:5000])
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    np.testing.assert_allclose(list(training(Encoder(tiny), pairs[:4], file))[-1], expected[-1], rtol=1e-6)
    assert list(tmp_path.iterdir()) == [file]


def test_no_checkpoint_is_written_while_it_would_cost_more_than_it_saves(tiny, pairs, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "_ASSUMED_BYTES_PER_SECOND", 1)
    list(training(Encoder(tiny), pairs[:4], tmp_path / "checkpoint.pt"))
    assert not list(tmp_path.iterdir())


def test_another_seed_gives_another_run(tiny, pairs, tmp_path):
    first, second = (list(training(Encoder(tiny), pairs[:4], tmp_path / str(s), seed=s)) for s in (0, 1))
    assert first[-1] != second[-1]


def test_divergence_names_the_setting_to_lower(tiny, pairs, tmp_path):
    with pytest.raises(DeconfoundError, match=r"Lower encoder\.align\.learning_rate"):
        list(training(Encoder(tiny), pairs[:4], tmp_path / "c", AlignSettings(learning_rate=1e30)))


def test_alignment_improves_held_out_paraphrase_retrieval(pairs, tmp_path):
    """Each text opens in a manner that says nothing of its content, which the encoder learns to ignore."""
    openings = ["Step by step:", "The reviewer writes:", "Sentiment analysis:", "This gaming laptop:"]
    choose = random.Random(0).choice
    chains, paraphrases = (
        [f"{choose(openings)} {text}" for text in side] for side in zip(*pairs, strict=True)
    )
    encoder = Encoder("sentence-transformers/all-MiniLM-L6-v2")

    def found():
        """How many of the 24 held-out paraphrases are nearest their own chain, out of all 56."""
        similarity = encoder.embed(paraphrases[32:]) @ encoder.embed(chains).T
        return int((similarity.argmax(axis=1) == np.arange(32, 56)).sum())

    before = found()
    seen = list(zip(chains[:32], paraphrases[:32], strict=True))
    list(training(encoder, seen, tmp_path / "c", AlignSettings(epochs=3, batch_size=16)))
    assert found() >= before + 6
