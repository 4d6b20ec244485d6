"""The frames of a sequence, whether they lie in one array or are still to be decoded."""

from collections.abc import Callable, Sequence
from typing import Any

from gaitcli.core.arrays import Array

# Decodes one frame, as (height, width) or (height, width, channels), when it is called.
Decoder = Callable[[], Array]


class LazyFrames(Sequence[Array]):
    """Frames that are decoded whenever they are asked for, which may raise an error."""

    def __init__(self, decoders: list[Decoder]) -> None:
        self._decoders = decoders

    def __len__(self) -> int:
        return len(self._decoders)

    def __getitem__(self, which: Any) -> Any:
        chosen = self._decoders[which]
        return LazyFrames(chosen) if isinstance(which, slice) else chosen()


Frames = Array | Sequence[Array]
