"""Gait recognition experiments, from silhouette folders to a paper's tables.

The names below are defined in `api.py`, which is imported when one of them is first used. So
importing gaitcli costs and changes nothing. Editors read them from `__init__.pyi`.
"""

from typing import Any

__version__ = "0.3.0"

__all__ = [
    *("load", "from_arrays", "fit", "load_model", "project", "evaluate", "identify"),
    *("distances", "info", "plot", "silhouettes"),
    *("Data", "Model", "Results", "Identification", "DistanceMatrix", "Description"),
    *("Silhouettes", "WalkFrames"),
    *("Robust", "CrossView", "LDA", "PCA", "TwoDPCA", "TwoDLDA", "DirectLDA"),
    *("RandomSubspaces", "HanBhanu", "Raw", "Method", "parameter", "GaitError"),
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'gaitcli' has no attribute '{name}'")
    from gaitcli import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
