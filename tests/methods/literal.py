"""Slow, literal linear algebra that the methods are checked against."""

import numpy as np
import scipy.linalg
from helpers import fit_on

from gaitcli.methods import method_class


def fitted(rows, subjects, name, components=None, **parameters):
    """The method's projections, and the features of the training rows."""
    method = method_class(name)(components, **parameters)
    features = fit_on(method, rows, subjects)
    return method.projections_, features


def signed(axes):
    return axes * np.sign(axes[abs(axes).argmax(0), np.arange(axes.shape[1])])


def same_directions(actual, expected, tolerance=1e-4):
    actual, expected = (signed(a / np.linalg.norm(a, axis=0)) for a in (actual, expected))
    return np.allclose(actual, expected[:, : actual.shape[1]], atol=tolerance)


def scatters(items, subjects):
    """S_b and S_w of vectors, given as columns, or of matrices."""
    items = items.astype(float)
    means = {s: items[subjects == s].mean(0) for s in set(subjects)}
    between = sum((means[s] - items.mean(0)) @ (means[s] - items.mean(0)).T for s in subjects)
    return between, sum((i - means[s]) @ (i - means[s]).T for i, s in zip(items, subjects))


def shrunk(within, shrinkage):
    return within + shrinkage * within.diagonal().mean() * np.eye(len(within))


def leading(between, within):
    values, vectors = scipy.linalg.eigh(between, within)
    return values[::-1], vectors[:, ::-1]
