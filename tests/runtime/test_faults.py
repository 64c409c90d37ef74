"""Runs that meet an outage, a row that can't work, or a cluster that can't hold them."""

import json
import os
import signal

import psutil
import pytest

from deconfound import DeconfoundError, InputError
from deconfound.runtime import runner
from tests.jobs import number_in, numbered, predictions, truthful, write_job
from tests.scripted_server import Refuse


def refusing(numbers, status, message="", **fields):
    def reply(body, index):
        if number_in(body) in numbers:
            raise Refuse(status, message, {"Retry-After": "0"}, **fields)
        return truthful(body, index)

    return reply


def test_an_outage_is_never_a_score_and_the_same_command_finishes_it(run, server, tmp_path):
    job = write_job(tmp_path, server.url, test=numbered(range(100)), cache=False)
    server.reply = refusing(range(100), 429)
    summary = run(job, "model.concurrency=4")
    assert (summary.status, summary.accuracy, predictions(tmp_path / "run")) == ("incomplete", [], {})
    assert len(server.requests) < 100, "the run went on asking a server that was down"

    server.reply = refusing(range(90, 100), 503)
    summary = run(job)
    assert (summary.status, summary.accuracy[0].n, summary.accuracy[0].value) == ("incomplete", 90, 1)

    def after_three_refusals(body, index):
        return (refusing([95], 429) if server.requests.count(body) <= 3 else truthful)(body, index)

    server.reply, server.requests = after_three_refusals, []
    summary = run(job, "model.replicas=2", "model.retries=3")
    assert (summary.status, summary.accuracy[0].n, summary.accuracy[0].value) == ("complete", 100, 1)
    assert sorted(map(number_in, server.requests)) == sorted([*range(90, 100), 95, 95, 95])


def test_a_row_too_long_once_demonstrations_are_added_is_flagged_and_counted(run, server, tmp_path):
    def reply(body, index):
        if number_in(body) == 3 and len(body["messages"]) > 2:
            raise Refuse(
                400, "This model's maximum context length is 9 tokens", code="context_length_exceeded"
            )
        server.model = "old" if number_in(body) else "new"
        return truthful(body, index)

    server.reply = reply
    job = write_job(
        tmp_path, server.url, train=numbered([20, 21], reasoning="So."), methods=["zero-shot", "cot"]
    )
    summary = run(job, "model.concurrency=1")
    flagged = {key: row["flags"] for key, row in predictions(tmp_path / "run").items() if row["flags"]}
    assert (summary.status, flagged) == ("complete", {("n3", "cot"): ["too-long"]})
    cot = next(figure for figure in summary.accuracy if figure.method == "cot")
    assert (cot.n, cot.value, cot.failed, cot.unreadable) == (8, 7 / 8, 1, 0)
    assert "The served model changed during the run: new, old." in summary.notes


def killing(server, numbers):
    def reply(body, index):
        if number_in(body) in numbers:
            for worker in psutil.Process().children(recursive=True):
                if worker.is_running() and worker.name().startswith("ray::MapWorker"):
                    os.kill(worker.pid, signal.SIGKILL)
        return truthful(body, index)

    server.reply = reply


def test_a_row_that_kills_its_worker_is_flagged_and_the_others_finish(run, server, tmp_path):
    killing(server, [5])
    job = write_job(tmp_path, server.url)
    summary = run(job)
    outcomes = {id: (row["correct"], row["flags"]) for (id, _), row in predictions(tmp_path / "run").items()}
    assert outcomes == {f"n{n}": (True, []) for n in range(8)} | {"n5": (False, ["crashed"])}
    assert (summary.status, summary.accuracy[0].failed) == ("complete", 1)
    server.requests.clear()
    assert run(job) == summary
    assert not server.requests


def test_workers_that_die_on_every_row_fail_the_run_and_score_nothing(run, server, tmp_path, monkeypatch):
    killing(server, [0])
    with pytest.raises(DeconfoundError, match="die on every example"):
        run(write_job(tmp_path, server.url, test=numbered([0])))
    assert predictions(tmp_path / "run") == {}
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["status"] == "incomplete"


def test_a_job_that_cannot_be_placed_names_the_shortfall(run, server, tmp_path):
    with pytest.raises(InputError, match=r"needs 64 GPUs.*the cluster has \d"):
        run(write_job(tmp_path, server.url), "model.gpus=64")
    assert not server.requests


def test_a_worker_that_cannot_see_the_run_folder_does_no_work(run, server, tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_marker", lambda folder: folder / ".identity" / "on-another-disk")
    with pytest.raises(InputError, match=r"cannot see .*run\. On several nodes"):
        run(write_job(tmp_path, server.url))
    assert not server.requests


def test_a_wrong_key_stops_the_run_and_is_stored_nowhere(run, server, tmp_path, monkeypatch):
    server.key = "the-right-one"
    monkeypatch.setenv("OPENAI_API_KEY", "sk-mistyped-0123")
    with pytest.raises(InputError, match="OPENAI_API_KEY") as refusal:
        run(write_job(tmp_path, server.url))
    assert server.requests
    stored = [file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()]
    assert not any(b"sk-mistyped" in content for content in [*stored, str(refusal.value).encode()])
