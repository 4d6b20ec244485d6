"""Running work on a Dask scheduler."""

import uuid
from collections.abc import Callable
from typing import Any

from gaitcli.core.errors import GaitError, WorkerLostError

_PATIENCE_SECONDS = 30


class Cluster:
    """A connection to a scheduler, whose workers have `slots` threads in all."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise GaitError(
                "`scheduler` needs Dask; install gaitcli with its 'cluster' extra"
            ) from error
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise GaitError(f"{address}: no Dask scheduler answers there") from error
        self._address = address
        self.slots = self._wait_for_workers()

    def _wait_for_workers(self) -> int:
        try:
            self._client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
            return int(sum(self._client.nthreads().values()))
        except Exception as error:  # Dask has no one class for a lost connection.
            raise WorkerLostError(
                f"{self._address}: no scheduler with workers for {_PATIENCE_SECONDS} s"
            ) from error

    def starter(self, function: Callable[[Any], Any]) -> Callable[[Any], Callable[[], Any]]:
        """A way to start `function` on an item, which returns a way to wait for the result."""
        # Sent once, as a task and not as data, so that it survives the worker that holds it.
        shared = self._submit(_Sealed.open, _Sealed(function))

        def start(item: Any) -> Callable[[], Any]:
            future = self._submit(_apply, shared, _Sealed(item))
            return lambda: self._result(future)

        return start

    def _submit(self, *task: Any) -> Any:
        return self._client.submit(*task, key=f"gaitcli-{uuid.uuid4().hex}")

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                self._wait_for_workers()
            except (GaitError, MemoryError):
                raise
            except Exception as error:
                raise WorkerLostError(f"{self._address}: {error!r}") from error

    def close(self) -> None:
        """Disconnects."""
        self._client.close()


class _Sealed:
    """Keeps Dask from reading tuples and dataclasses in a value as parts of its graph."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def open(self) -> Any:
        return self.value


def _apply(function: Callable[[Any], Any], item: _Sealed) -> Any:
    return function(item.open())
