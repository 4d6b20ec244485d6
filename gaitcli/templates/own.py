"""A user's own kind of template."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from gaitcli.core import limits, usercode
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError, UsageError


class OwnKind:
    """A function from float32 frames (frames, height, width) in 0..1 to one template."""

    def __init__(self, given: str | Callable[[Array], Any], digest: str = "") -> None:
        """`given` is the function, or MODULE:FUNCTION or FILE.py:FUNCTION.

        `digest` changes when the function is edited. It is worked out, unless a worker is sent it.
        """
        self._given = given
        self._function = usercode.load(given) if isinstance(given, str) else given
        self.name = (
            usercode.short_name(given) if isinstance(given, str) else usercode.name_of(given)
        )
        if not callable(self._function):
            raise UsageError(f"`kind`: {self.name} is not a function")
        from gaitcli.core.code_digest import code_digest  # Other kinds start without it.

        with usercode.running(self.name):
            self.digest = digest or code_digest(self._function)

    def __reduce__(self) -> tuple[Any, ...]:
        """Workers load a reference themselves. A function, perhaps a notebook's, is sent whole."""
        if isinstance(self._given, str):
            module, _, name = self._given.rpartition(":")
            place = os.path.abspath(module) if module.endswith(".py") else module
            return OwnKind, (f"{place}:{name}", self.digest)
        import cloudpickle

        return _received, (cloudpickle.dumps(self._given), self.digest)

    def __call__(self, runs: list[Array]) -> Array:
        """The template (height, width) of `runs` of uint8 frames. A vector becomes one row."""
        frames = np.concatenate(runs) / np.float32(255)
        with usercode.running(self.name, usercode.seed_for(frames)):
            template = np.asarray(self._function(frames))
        if template.dtype.kind not in "biuf" or template.ndim not in (1, 2) or not template.size:
            raise GaitError(
                f"{self.name} gave {template.dtype} values of shape {template.shape}, where a "
                "template is numbers of shape (height, width) or (values,)"
            )
        if template.size > limits.TEMPLATE_SIDE**2:
            raise GaitError(f"{self.name} is past the limit of {limits.TEMPLATE_SIDE**2:,} values")
        if not np.isfinite(template).all():
            raise GaitError(f"{self.name} gave values that are not finite numbers")
        return np.atleast_2d(template)


def _received(pickled: bytes, digest: str) -> OwnKind:
    import pickle

    return OwnKind(pickle.loads(pickled), digest)
