"""The methods that learn features from templates, and the matching of those features.

base.py says what a method is, and METHODS names the built-in ones. gallery.py and metrics.py turn
features into distances. external.py and cloning.py take in a user's estimator, and chain.py
makes one method of several.
"""

from gaitcli.methods.base import BUILT_IN_NAMES, Method, Raw
from gaitcli.methods.crossview import CrossView
from gaitcli.methods.han_bhanu import HanBhanu
from gaitcli.methods.lda import LDA, DirectLDA, TwoDLDA
from gaitcli.methods.pca import PCA, TwoDPCA
from gaitcli.methods.robust import Robust
from gaitcli.methods.rsm import RandomSubspaces

METHODS: dict[str, type[Method]] = {
    "robust": Robust,
    "crossview": CrossView,
    "lda": LDA,
    "pca": PCA,
    "2dpca": TwoDPCA,
    "2dlda": TwoDLDA,
    "dlda": DirectLDA,
    "rsm": RandomSubspaces,
    "han-bhanu": HanBhanu,
    "none": Raw,
}
DEFAULT_METHOD = "robust"
DEFAULT_FOR_FEATURES = "lda"  # The default method needs pictures.

BUILT_IN_NAMES.update({cls: name for name, cls in METHODS.items()})


def method_class(name: str) -> type[Method]:
    """The class with this name in METHODS."""
    return METHODS[name]
