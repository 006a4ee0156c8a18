"""A worker process that runs one function call at a time, and keeps its imports between calls."""

import multiprocessing
import os
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle

# The fork server imports these once, so that a new worker starts in milliseconds.
_PRELOADED_MODULES = ["nidaug.tasks.train", "nidaug.training.trainer"]


class WorkerDiedError(Exception):
    """The process ended during a call."""


class Worker:
    """A process with the caller's environment variables. It exits when this object is deleted."""

    def __init__(self) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED_MODULES)
        self.connection, child_connection = context.Pipe()
        arguments = child_connection, dict(os.environ)
        self.process = context.Process(target=_serve_calls, args=arguments, daemon=True)
        self.process.start()
        child_connection.close()

    def submit(self, function: Callable[..., Any], *args: Any) -> None:
        """Start `function(*args)` in the process."""
        self.connection.send_bytes(cloudpickle.dumps((function, args)))

    def get_result(self) -> Any:
        """Wait for the submitted call. Return its value, or raise its exception."""
        try:
            value, error = self.connection.recv()
        except EOFError, ConnectionError:
            self.process.join()
            raise WorkerDiedError(
                f"The worker process died with exit code {self.process.exitcode}."
            ) from None
        if error:
            raise error
        return value


def _serve_calls(connection: Connection, environment: dict[str, str]) -> None:
    os.environ.clear()  # the fork server's may be older
    os.environ.update(environment)
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while True:
            function, args = connection.recv()
            try:
                result: tuple[Any, BaseException | None] = function(*args), None
            except (Exception, SystemExit) as error:
                if isinstance(error, SystemExit) and isinstance(error.code, int):
                    raise  # a signal, which ends this worker alone
                result = None, error
            connection.send_bytes(cloudpickle.dumps(result))
