"""What keeps an embedded Ray, and the engines in it, from reaching outside this machine."""

import os
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

LOOPBACK_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else Ray finds its address by a route to a public DNS server
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",  # a "disabled" report is still posted
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables, and put back what was there."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def decoy_home() -> Iterator[dict[str, str]]:
    """The environment in which to start Ray's own processes.

    Ray requests cloud metadata addresses unless its home folder holds a cluster file, and no flag
    stops that. Workers must get the real `HOME` back, since their model cache is there.
    """
    with tempfile.TemporaryDirectory(prefix="deconfound-home-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        yield {"HOME": home, "PYTHONUSERBASE": site.getuserbase()}
