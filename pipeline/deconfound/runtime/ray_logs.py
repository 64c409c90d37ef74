"""Sends Ray's own messages to a file, and keeps them off the terminal."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path
from unittest.mock import patch


class _LogFile(logging.FileHandler):
    def handleError(self, record: logging.LogRecord) -> None:
        """A full disk is reported once, by the run, and not with a traceback for each of Ray's messages."""


@contextmanager
def logging_to(file: Path) -> Iterator[None]:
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
def native_errors_to(file: Path) -> Iterator[None]:
    """Ray's C++ core writes to the standard error's descriptor. Python keeps the terminal."""
    with ExitStack() as stack:
        terminal = stack.enter_context(os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace"))
        if sys.stderr is sys.__stderr__:
            stack.enter_context(redirect_stderr(terminal))
        with file.open("a") as log:
            os.dup2(log.fileno(), 2)
        stack.callback(os.dup2, terminal.fileno(), 2)
        yield
