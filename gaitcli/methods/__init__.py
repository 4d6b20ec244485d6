"""The learning methods, one a file. `method.py` says what a method is."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gaitcli.methods.base import Method

# Each is imported when it is first needed. Its class also becomes a name in `gaitcli`.
METHODS = {
    "robust": "gaitcli.methods.robust:Robust",
    "crossview": "gaitcli.methods.crossview:CrossView",
    "lda": "gaitcli.methods.lda:LDA",
    "pca": "gaitcli.methods.pca:PCA",
    "2dpca": "gaitcli.methods.pca:TwoDPCA",
    "2dlda": "gaitcli.methods.lda:TwoDLDA",
    "dlda": "gaitcli.methods.lda:DirectLDA",
    "rsm": "gaitcli.methods.rsm:RandomSubspaces",
    "han-bhanu": "gaitcli.methods.han_bhanu:HanBhanu",
    "none": "gaitcli.methods.base:Raw",
}
DEFAULT_METHOD = "robust"
DEFAULT_FOR_FEATURES = "lda"  # The default method needs pictures.


def method_class(name: str) -> "type[Method]":
    """The class of the method called `name` in the table."""
    from pkgutil import resolve_name

    return resolve_name(METHODS[name])
