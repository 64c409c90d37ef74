import pytest

import deconfound
from tests.jobs import truthful
from tests.scripted_server import ScriptedServer


@pytest.fixture
def server():
    with ScriptedServer(truthful) as server:
        yield server


@pytest.fixture
def run(shared_ray, tmp_path):
    def run(job, *overrides, out="run"):
        return deconfound.run(deconfound.load_job(job, overrides), tmp_path / out)

    return run
