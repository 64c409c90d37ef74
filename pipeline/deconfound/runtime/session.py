"""A connection to Ray: the caller's own, the cluster that RAY_ADDRESS names, or an embedded one."""

import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from deconfound.errors import DeconfoundError, first_line
from deconfound.runtime.loopback import LOOPBACK_ENVIRONMENT, decoy_home, environment
from deconfound.runtime.ray_logs import logging_to, native_errors_to

# Keeps the machine's other users out of an embedded Ray.
_TOKEN = secrets.token_hex(32)
_ATTEMPTS = 3
_WORKERS = {
    "RAY_worker_niceness": "0",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
}


@contextmanager
def ray_session(log_file: Path) -> Iterator[None]:
    """Connect for the length of the block, with Ray's messages in `log_file`."""
    with ExitStack() as stack:
        connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        address = os.environ.get("RAY_ADDRESS", "local")
        embedded = not connected and address == "local"
        if embedded:
            token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _TOKEN}
            auth = {} if "RAY_AUTH_MODE" in os.environ else token
            stack.callback(_reread_authentication)
            stack.enter_context(environment(LOOPBACK_ENVIRONMENT | _WORKERS | auth))
            _reread_authentication()
        stack.enter_context(logging_to(log_file))
        if not connected:
            stack.enter_context(native_errors_to(log_file))
            with _keeping_sigterm():
                stack.enter_context(_embedded() if embedded else _cluster(address))
        yield


def _reread_authentication() -> None:
    """Ray reads its mode on import and its token once, which the caller may have caused before us."""
    from ray._raylet import AuthenticationTokenLoader, Config  # type: ignore[attr-defined]

    Config.initialize("")
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _embedded() -> Iterator[None]:
    import ray
    from ray._private import ray_constants

    real_home = {"HOME": str(Path.home())}
    # Ray reads this switch on import, which the caller may have done before us.
    was_enabled, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False
    with decoy_home() as home:
        try:
            with environment(home):
                _start(real_home)
            yield
        finally:
            ray.shutdown()
            ray_constants.ENABLE_RAY_CLUSTER = was_enabled


def _start(worker_environment: dict[str, str]) -> None:
    """Ray gives its own agents a fixed time to come up, which a busy machine can miss."""
    import ray

    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            ray.init(
                address="local",
                include_dashboard=False,
                log_to_driver=False,
                configure_logging=False,
                runtime_env={"env_vars": worker_environment},
            )
            return
        except Exception as error:  # Ray raises a bare Exception for this
            ray.shutdown()
            if not attempts_left:
                cause = first_line(error)
                raise DeconfoundError(f"Ray did not start on this machine: {cause}") from error


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address=address, log_to_driver=False, configure_logging=False)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = first_line(error)
        raise DeconfoundError(
            f"Cannot join the cluster at RAY_ADDRESS={address}: {cause} Unset it to run on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray's own handler exits at once, before the workers have saved."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
