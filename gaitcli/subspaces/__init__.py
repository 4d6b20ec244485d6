"""The learning methods, one a file, behind the interface in `base`."""

from importlib import import_module

from gaitcli.subspaces.base import Method

_MODULES = {"2dpca": "pca_2d", "2dlda": "lda_2d", "han-bhanu": "han_bhanu", "none": "raw"}


def method_named(name: str) -> Method:
    method: Method = import_module(f"{__name__}.{_MODULES.get(name, name)}").METHOD
    return method
