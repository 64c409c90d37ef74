"""Nights on real Ray, with a scripted model and a webhook on loopback."""

import _thread
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from xml.etree import ElementTree

import pytest
import yaml

from deconfound.nightly import night
from deconfound.nightly.suite import load_suite
from tests.jobs import JOBS, number_in, numbered, predictions, truthful, write_job
from tests.runs import families, number, write_run
from tests.scripted_server import ScriptedServer


@pytest.fixture
def webhook(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.statuses.pop(0) if server.statuses else 200
            server.posts += [message["text"]] * (status == 200)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *arguments):
            """Keeps the server's own lines out of the captured errors."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.statuses = [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("DECONFOUND_WEBHOOK", f"http://127.0.0.1:{server.server_port}/secret-path")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def write_suite(folder, jobs, **keys):
    (folder / "suite.yaml").write_text(yaml.safe_dump({"out": "history", "jobs": jobs} | keys))
    return folder / "suite.yaml"


def test_a_healthy_a_regressed_and_an_interrupted_night(cli, shared_ray, webhook, browse, tmp_path):
    def nightly(date):
        server.requests = []
        return cli("nightly", tmp_path / "suite.yaml", "--date", date)[0]

    def regressed(body, index):
        return "The answer is yes." if number_in(body) < 40 else truthful(body, index)

    def interrupted(body, index):
        if number_in(body) == 30 and not release.is_set():
            while len(predictions(history / "2026-03-05" / "job")) < 20:
                release.wait(0.1)
            _thread.interrupt_main()
            release.wait()
        return truthful(body, index)

    history, release = tmp_path / "history", threading.Event()
    with ScriptedServer(truthful) as server:
        write_job(tmp_path, server.url, test=numbered(range(48)), train=numbered([100, 101]), cache=False)
        write_suite(tmp_path, ["job.yaml"])
        assert nightly("2026-03-01") == 0
        assert len(server.requests) == 48 + 2
        assert nightly("2026-03-02") == 0
        assert len(server.requests) == 48, "the baseline's demonstrations were written again"
        assert (nightly("2026-03-02"), server.requests) == (0, [])
        server.reply = regressed
        assert nightly("2026-03-03") == 4
        server.reply = interrupted
        assert nightly("2026-03-05") == 3
        release.set()
        assert "did not finish" in browse(history / "index.html").inner_text("h1")
        saved = {int(id[1:]) for id, _ in predictions(history / "2026-03-05" / "job")}
        assert nightly("2026-03-05") == 0
        assert set(map(number_in, server.requests)) == set(range(48)) - saved

    assert [post.splitlines()[0].removeprefix("Nightly robustness, ") for post in webhook.posts] == [
        "2026-03-01: this is the baseline.",
        "2026-03-02: no regression.",
        "2026-03-03: the model is worse.",
        "2026-03-05: the job did not finish.",
        "2026-03-05: no regression.",
    ]
    assert "cot, original: from 100.0% to 58.3%, down 41.7 points" in webhook.posts[2]
    junit = ElementTree.parse(history / "2026-03-03" / "junit.xml").getroot()
    assert [junit.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "0"]
    assert "| cot | original | 48 | 100.0 | 58.3 |" in (history / "2026-03-03" / "summary.md").read_text()

    page = browse(history / "index.html")
    outcomes = ["No regression", "Nothing ran", "The model is worse", "No regression", "This is the baseline"]
    assert page.locator("tbody b").all_inner_texts() == outcomes
    assert "Nothing has run since 2026-03-05" in page.inner_text("#overdue")
    page.get_by_role("link", name="comparison", exact=True).nth(1).click()
    assert "right to wrong: 20" in page.inner_text("#lost-table")


@pytest.fixture
def answers(monkeypatch, tmp_path):
    """Jobs `a` and `b`, whose runs are written directly. An answer may be an exception to raise."""
    given = {"a": lambda e: "yes", "b": lambda e: "yes"}

    def run_job(job, out):
        if isinstance(given[out.name], Exception):
            raise given[out.name]
        write_run(out.path, families(60), {"cot": given[out.name]})

    monkeypatch.setattr(night, "run_job", run_job)
    write_job(tmp_path, "http://127.0.0.1:9/v1")
    write_suite(tmp_path, [{"job": "job.yaml", "name": name} for name in given])
    return given


def verdicts(tmp_path, date):
    return [
        job["verdict"] for job in json.loads((tmp_path / "history" / date / "night.json").read_text())["jobs"]
    ]


def test_one_job_never_stops_another_and_a_regression_outranks_it(cli, answers, webhook, tmp_path):
    def nightly(date):
        return cli("nightly", tmp_path / "suite.yaml", "--date", date)[0], verdicts(tmp_path, date)

    nightly("2026-03-01")
    answers["a"] = ZeroDivisionError("<!channel> & more")
    assert nightly("2026-03-02") == (1, ["failed", "passed"])
    assert "&lt;!channel&gt; &amp; more" in webhook.posts[-1]
    answers.update(a=night.Incomplete("The API is down."), b=lambda e: None if number(e) % 2 else "yes")
    assert nightly("2026-03-03") == (4, ["incomplete", "unreadable"])
    assert "b: answers stopped being readable." in webhook.posts[-1]
    assert ElementTree.parse(tmp_path / "history/2026-03-03/junit.xml").getroot().get("errors") == "1"


def test_the_baseline_stays_pinned_until_it_is_promoted(cli, answers, tmp_path):
    def nightly(*options):
        return cli("nightly", tmp_path / "suite.yaml", *options)

    assert nightly("--promote")[0] == 2
    nightly("--date", "2026-03-01")
    answers.update(a=lambda e: "no" if number(e) % 2 else "yes", b=night.Incomplete("Down."))
    assert nightly("--date", "2026-03-02")[0] == nightly("--date", "2026-03-03")[0] == 4
    status, _, error = nightly("--promote")
    assert (status, "b did not finish on 2026-03-03" in error) == (2, True)
    assert nightly("--promote", "--job", "a")[0] == 0
    answers["b"] = lambda e: "yes"
    assert nightly("--date", "2026-03-04")[0] == 0
    pinned = json.loads((tmp_path / "history" / "baselines.json").read_text())
    assert pinned == {"format": 1, "jobs": {"a": "2026-03-03", "b": "2026-03-01"}}


def test_a_verdict_stands_when_its_night_is_run_again(cli, answers, tmp_path):
    def nightly(*options):
        return cli("nightly", tmp_path / "suite.yaml", *options)[0]

    nightly("--date", "2026-03-01")
    answers["a"] = lambda e: "no" if number(e) % 2 else "yes"
    assert nightly("--date", "2026-03-02") == 4
    answers["a"] = ZeroDivisionError("the checkpoint has been replaced")
    assert nightly("--date", "2026-03-02") == 4
    assert nightly("--promote") == nightly("--date", "2026-03-01") == 0
    assert verdicts(tmp_path, "2026-03-01") == ["baseline", "baseline"]


def test_a_night_that_gates_nothing_never_passes(cli, answers, tmp_path):
    def nightly(date):
        return cli("nightly", tmp_path / "suite.yaml", "--date", date)[1]

    answers["a"] = lambda e: None
    assert "was not made the baseline" in nightly("2026-03-01")
    write_suite(tmp_path, [{"job": "job.yaml", "name": "b"}], gate={"splits": ["orginal"]})
    assert 'Did you mean "original"?' in nightly("2026-03-02")
    assert verdicts(tmp_path, "2026-03-01") + verdicts(tmp_path, "2026-03-02") == [
        "failed",
        "baseline",
        "failed",
    ]


def test_a_webhook_that_fails_is_tried_again_and_never_named(cli, answers, webhook, tmp_path):
    webhook.statuses = [404, 503]
    status, shown, error = cli("nightly", tmp_path / "suite.yaml")
    assert (status, webhook.posts, "HTTP 404" in error) == (0, [], True)
    cli("nightly", tmp_path / "suite.yaml")
    assert len(webhook.posts) == 1
    stored = [file.read_bytes() for file in (tmp_path / "history").rglob("*") if file.is_file()]
    assert not any(b"secret-path" in content for content in [*stored, (shown + error).encode()])


@pytest.mark.parametrize(
    ("jobs", "keys", "cause"),
    [
        (["a.yaml", "x/a.yaml"], {}, 'two called "a"'),
        ([{"job": "a.yaml", "name": "../up"}], {}, "cannot name a folder"),
        ([], {}, "jobs is empty"),
        (["a.yaml"], {"gate": {"margn": 0.1}}, 'Did you mean "margin"?'),
        (["a.yaml"], {"gate": {"margin": 5}}, "must be less than 1"),
    ],
)
def test_a_bad_suite_exits_2_with_nothing_started(cli, tmp_path, jobs, keys, cause):
    status, _, error = cli("nightly", write_suite(tmp_path, jobs, **keys))
    assert (status, error.count("\n"), (tmp_path / "history").exists()) == (2, 1, False)
    assert cause in error


def test_a_history_of_a_later_format_is_refused(cli, answers, tmp_path):
    (tmp_path / "history").mkdir()
    (tmp_path / "history" / "baselines.json").write_text('{"format": 2}')
    status, _, error = cli("nightly", tmp_path / "suite.yaml")
    assert (status, "Upgrade" in error) == (2, True)


def test_the_shipped_suites_name_valid_jobs(tmp_path):
    config, _ = yaml.safe_load_all((JOBS.parent / "cluster" / "nightly-cronjob.yaml").read_text())
    for name, text in config["data"].items():
        (tmp_path / name).write_text(text)
    suites = map(load_suite, (JOBS / "nightly.yaml", tmp_path / "suite.yaml"))
    jobs = [night.load_job(entry.job, entry.set) for suite in suites for entry in suite.jobs]
    assert [job.data.limit for job in jobs] == [4, 20, None]
