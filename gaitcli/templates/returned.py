"""What a user's template function may return.

An array is one template, of shape (values,), (height, width) or (channels, height, width), and so
is a list of numbers. A list of arrays, or a generator, is several templates.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gaitcli.core import limits
from gaitcli.core.arrays import Array
from gaitcli.core.errors import GaitError
from gaitcli.core.settings import shown


def returned_templates(returned: Any, function_name: str) -> Array:
    """Float32 (n, height, width) or (n, channels, height, width). A vector becomes one row."""
    templates: list[Array] = []
    for each in _each_template(returned, function_name):
        template = _checked(each, function_name)
        if templates and template.shape != templates[0].shape:
            raise GaitError(
                f"{function_name} gave templates of {shown(templates[0].shape)} and of "
                f"{shown(template.shape)}; a kind must give one shape"
            )
        templates.append(template)
        count = len(templates)  # Checked as they come, since a generator may never end.
        if count > limits.SEQUENCE_FRAMES or count * template.nbytes > limits.SEQUENCE_BYTES:
            raise GaitError(
                f"{function_name} is past the limit of {limits.SEQUENCE_FRAMES:,} templates or "
                f"{limits.SEQUENCE_BYTES >> 30} GiB for one sequence"
            )
    if not templates:
        raise GaitError(f"{function_name} gave no template, and every sequence needs one")
    return np.array(templates)


def _each_template(returned: Any, function_name: str) -> Iterable[Any]:
    if isinstance(returned, Iterator):
        return returned
    if not isinstance(returned, list | tuple):
        return [returned]
    are_arrays = [getattr(item, "ndim", 0) > 0 for item in returned]
    if isinstance(returned, list) and all(are_arrays):
        return returned
    if any(are_arrays) or any(isinstance(item, list | tuple) for item in returned):
        raise GaitError(
            f"{function_name} gave a {type(returned).__name__} whose items could be several "
            "templates, or the rows or channels of one; return a list of arrays for several, "
            "or one array for one, as numpy.stack makes it"
        )
    return [returned]


def _checked(returned: Any, function_name: str) -> Array:
    """A copy as float32 (height, width), or as (channels, height, width) if there are several."""
    template = np.asarray(returned)
    if template.dtype.kind not in "biuf" or template.ndim not in (1, 2, 3) or not template.size:
        raise GaitError(
            f"{function_name} gave {template.dtype} values of shape {template.shape}, where a "
            "template is numbers of shape (values,), (height, width) or (channels, height, width)"
        )
    if template.size > limits.TEMPLATE_SIDE**2:
        raise GaitError(f"{function_name} is past the limit of {limits.TEMPLATE_SIDE**2:,} values")
    with np.errstate(over="ignore"):
        template = template.astype(np.float32)
    if not np.isfinite(template).all():
        raise GaitError(f"{function_name} gave values that are not finite numbers")
    return template[0] if template.ndim == 3 and len(template) == 1 else np.atleast_2d(template)
