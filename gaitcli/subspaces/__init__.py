"""The learning methods, one a file. `method.py` says what a method is."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gaitcli.subspaces.method import Method

# Each is imported when it is first needed. Its class also becomes a name in `gaitcli`.
METHODS = {
    "robust": "gaitcli.subspaces.robust:Robust",
    "crossview": "gaitcli.subspaces.crossview.estimator:CrossView",
    "lda": "gaitcli.subspaces.lda:LDA",
    "pca": "gaitcli.subspaces.pca:PCA",
    "2dpca": "gaitcli.subspaces.pca_2d:TwoDPCA",
    "2dlda": "gaitcli.subspaces.lda_2d:TwoDLDA",
    "dlda": "gaitcli.subspaces.dlda:DirectLDA",
    "rsm": "gaitcli.subspaces.rsm:RandomSubspaces",
    "han-bhanu": "gaitcli.subspaces.han_bhanu:HanBhanu",
    "none": "gaitcli.subspaces.raw:Raw",
}
DEFAULT_METHOD = "robust"
DEFAULT_FOR_FEATURES = "lda"  # The default method needs pictures.


def method_class(name: str) -> "type[Method]":
    """The class of the method called `name` in the table."""
    from pkgutil import resolve_name

    return resolve_name(METHODS[name])
