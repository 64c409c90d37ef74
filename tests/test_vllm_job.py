"""One whole `causal` job on real vLLM, whose first engine core is killed by its first request."""

import json
from types import SimpleNamespace

import psutil
import pyarrow.parquet as pq
import pytest

import deconfound
from tests.tiny_encoder import save_tiny_encoder
from tests.vllm_on_cpu import ENGINE_ARGS, MODEL

pytestmark = pytest.mark.vllm

WORKED = [
    {"review": "I love it.", "reasoning": "Love is praise.", "label": "positive"},
    {"review": "I hate it.", "reasoning": "Hate is a complaint.", "label": "negative"},
]
ROWS = [
    {"id": "great", "review": "It is great.", "label": "positive"},
    {"id": "awful", "review": "It is awful.", "label": "negative"},
]


@pytest.fixture(scope="module")
def run(tmp_path_factory, shared_ray):
    folder = tmp_path_factory.mktemp("vllm-job")
    (folder / "test.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    crash = {
        "scheduler_cls": "tests.vllm_crash.KilledOnce",
        "additional_config": {"cores": f"{folder}/cores"},
    }
    job = {
        "task": {
            "instruction": "Give the sentiment of the review.",
            "fields": ["review"],
            "answer": "label",
            "labels": ["positive", "negative"],
            "examples": WORKED,
        },
        "data": {"test": "test.jsonl"},
        "model": {
            "name": MODEL,
            "engine": "vllm",
            "dtype": "float32",
            "context": 512,
            "engine_args": ENGINE_ARGS | crash,
        },
        "encoder": {"name": str(save_tiny_encoder(folder / "encoder")), "align": False},
        "methods": ["causal"],
        "sampling": {"chains": 4, "clusters": 2, "answers": 2, "max_tokens": 24},
        "cache": False,
    }
    (folder / "job.yaml").write_text(json.dumps(job))
    deconfound.run(deconfound.load_job(folder / "job.yaml"), folder / "run")
    return SimpleNamespace(
        summary=json.loads((folder / "run" / "summary.json").read_text()),
        rows=pq.read_table(folder / "run" / "predictions").to_pylist(),
        cores=[tuple(map(int, line.split())) for line in (folder / "cores").read_text().splitlines()],
    )


def test_the_job_completes_with_one_row_for_each_example(run):
    assert run.summary["status"] == "complete"
    assert sorted((row["id"], row["method"]) for row in run.rows) == [
        ("awful", "causal"),
        ("great", "causal"),
    ]


def test_each_row_holds_both_stages_and_a_readable_answer(run):
    for row in run.rows:
        assert len(row["chains"]) == 4
        assert sum(cluster["weight"] for cluster in row["clusters"]) == pytest.approx(1)
        assert {len(cluster["generations"]) for cluster in row["clusters"]} == {2}
        assert row["answer"] in ("positive", "negative")


def test_a_killed_engine_core_is_replaced_together_with_its_actor(run):
    [(_, first_actor), (_, second_actor)] = run.cores
    assert first_actor != second_actor
    assert not psutil.pid_exists(first_actor)
