"""A connection to Ray: the caller's own, the cluster that RAY_ADDRESS names, or an embedded one."""

import logging
import os
import secrets
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path
from unittest.mock import patch

from deconfound.errors import DeconfoundError
from deconfound.runtime.loopback import LOOPBACK_ENVIRONMENT, decoy_home, environment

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
        stack.enter_context(_logging_to(log_file))
        if not connected:
            stack.enter_context(_native_errors_to(log_file))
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
                cause = str(error).partition("\n")[0]
                raise DeconfoundError(f"Ray did not start on this machine: {cause}") from error


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    import ray

    try:
        ray.init(address=address, log_to_driver=False, configure_logging=False)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        cause = str(error).partition("\n")[0]
        raise DeconfoundError(
            f"Cannot join the cluster at RAY_ADDRESS={address}: {cause} Unset it to run on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the run, and not with a traceback for each of Ray's messages."""


@contextmanager
def _logging_to(file: Path) -> Iterator[None]:
    import ray.data
    import ray.train  # noqa: F401  (importing these installs the handlers that are replaced below)

    handler = _LogFile(file)
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    loggers = [logging.getLogger(name) for name in ("ray", "ray.data", "ray.train")]
    before = [logger.handlers for logger in loggers]
    for logger in loggers:
        logger.handlers = [handler]
    try:
        with warnings.catch_warnings(), _announcements_to(loggers[0]):
            warnings.filterwarnings("ignore", module=r"ray(\.|$)")
            yield
    finally:
        for logger, handlers in zip(loggers, before, strict=True):
            logger.handlers = handlers
        with suppress(OSError):
            handler.close()


@contextmanager
def _announcements_to(logger: logging.Logger) -> Iterator[None]:
    """A driver prints what the nodes announce, such as a worker's death, whatever `log_to_driver` says."""
    from ray._private import worker

    def log(data: dict[str, list[str]], ignore_prefix: bool) -> None:
        logger.warning("\n".join(data["lines"]))

    with patch.object(worker, "print_to_stdstream", log):
        yield


@contextmanager
def _native_errors_to(file: Path) -> Iterator[None]:
    """Ray's C++ core writes to the standard error's descriptor. Python keeps the terminal."""
    with ExitStack() as stack:
        terminal = stack.enter_context(os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace"))
        if sys.stderr is sys.__stderr__:
            stack.enter_context(redirect_stderr(terminal))
        with file.open("a") as log:
            os.dup2(log.fileno(), 2)
        stack.callback(os.dup2, terminal.fileno(), 2)
        yield


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray's own handler exits at once, before the workers have saved."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if callable(handler) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
