import os
from pathlib import Path

import pytest
from hypothesis import settings

from deconfound.runtime.loopback import LOOPBACK_ENVIRONMENT

os.environ.update(LOOPBACK_ENVIRONMENT)  # before any test module imports Ray
os.environ.pop("RAY_ADDRESS", None)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """Published data sets, which the repository does not hold."""
    folder = Path(os.environ.get("DECONFOUND_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip("the published data sets are not here; set DECONFOUND_DATA to a folder that holds them")
    return folder


@pytest.fixture(scope="session")
def shared_ray(tmp_path_factory):
    """One embedded Ray for every test that needs one. Jobs run in this process use it."""
    from deconfound.runtime.session import ray_session

    with ray_session(tmp_path_factory.mktemp("ray") / "ray.log"):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome, report.longrepr = "failed", f"Nothing may skip in CI: {report.longrepr[-1]}"
    return report
