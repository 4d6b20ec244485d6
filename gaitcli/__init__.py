"""Gait recognition experiments, from silhouette folders to a paper's tables.

Each name is imported when it is first used, so that importing gaitcli costs and changes nothing.
"""

from typing import TYPE_CHECKING, Any

from gaitcli.methods import METHODS as _METHODS

__version__ = "0.3.0"

if TYPE_CHECKING:  # The same names again, for type checkers and editors.
    from gaitcli.core.errors import GaitError  # noqa: F401
    from gaitcli.methods.base import (
        Method,  # noqa: F401
        parameter,  # noqa: F401
    )
    from gaitcli.stages.api import (
        evaluate,  # noqa: F401
        fit,  # noqa: F401
        from_arrays,  # noqa: F401
        identify,  # noqa: F401
        load,  # noqa: F401
        project,  # noqa: F401
    )
    from gaitcli.stages.results import (
        Identification,  # noqa: F401
        Results,  # noqa: F401
    )
    from gaitcli.store.data import (
        Data,  # noqa: F401
        Model,  # noqa: F401
    )

_NAMES = {
    "stages.api": ("load", "from_arrays", "fit", "project", "evaluate", "identify"),
    "stages.results": ("Results", "Identification"),
    "store.data": ("Data",),
    "store.model": ("Model",),
    "methods.base": ("Method", "parameter"),
    "core.errors": ("GaitError",),
}
_PLACES = {name: f"gaitcli.{module}:{name}" for module, names in _NAMES.items() for name in names}
_PLACES |= {place.partition(":")[2]: place for place in _METHODS.values()}
__all__ = list(_PLACES)


def __getattr__(name: str) -> Any:
    from pkgutil import resolve_name

    if name not in _PLACES:
        raise AttributeError(f"module 'gaitcli' has no attribute '{name}'")
    return resolve_name(_PLACES[name])


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
