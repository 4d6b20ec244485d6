"""Model files, and the card that features files copy from them."""

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path

import h5py

from gaitcli.arrays import Array
from gaitcli.data import Model, ModelCard
from gaitcli.errors import GaitError
from gaitcli.settings import METHODS, MethodSettings, TemplateSettings, from_record
from gaitcli.store import hdf5
from gaitcli.subspaces.base import Part


def write_card(file: h5py.File, card: ModelCard) -> None:
    file.attrs.update(
        method=card.method.method,
        method_settings=json.dumps(asdict(card.method)),
        template_settings=json.dumps(asdict(card.templates)),
        model_digest=card.digest,
    )
    hdf5.write_columns(file, {"fingerprints": card.trained.fingerprints})
    training = file.create_group("training")
    hdf5.write_catalog(training.create_group("sequences"), card.trained)
    hdf5.write_protocol(training, card.protocol)
    names = ("template_shape", "train", "axis", "branches", "feature_shapes", "split_given")
    hdf5.write_json(training, "about", {name: getattr(card, name) for name in names})


def read_card(file: h5py.File) -> ModelCard:
    about = hdf5.read_json(file["training"], "about")
    method = from_record(MethodSettings, json.loads(file.attrs["method_settings"]))
    if method.method not in METHODS:
        raise GaitError(
            f"{file.filename}: made with the method '{method.method}', which this gaitcli lacks; "
            "upgrade gaitcli, or fit again"
        )
    return ModelCard(
        method,
        from_record(TemplateSettings, json.loads(file.attrs["template_settings"])),
        tuple(about["template_shape"]),
        hdf5.read_protocol(file["training"]),
        about["train"],
        hdf5.read_catalog(file["training/sequences"]),
        about["axis"],
        about["branches"],
        [tuple(shape) for shape in about["feature_shapes"]],
        file.attrs["model_digest"],
        about.get("split_given", False),
    )


def write_model(
    output: Path, branches: Iterable[list[Part]], several: bool, card: Callable[[], ModelCard]
) -> None:
    """Each branch is written as it comes. `card` is asked for after the last."""
    with hdf5.writing(output, "model") as file:
        for branch, parts in enumerate(branches):
            if len(parts) == 1 and not several:
                _write_part(file, parts[0], None)
                continue
            holder = file.create_group(f"parts/{branch}")
            for number, part in enumerate(parts):
                shared = holder["0/mean"] if number and part.mean is parts[0].mean else None
                _write_part(holder.create_group(str(number)), part, shared)
        write_card(file, card())


def _write_part(group: h5py.Group, part: Part, shared_mean: h5py.Dataset | None) -> None:
    group.attrs.update(side=part.side, eigenvalue_sum=part.eigenvalue_sum)
    group["mean"] = part.mean if shared_mean is None else shared_mean
    group["basis"], group["spectrum"] = part.basis, part.spectrum
    group["eigenvalues"] = part.spectrum[: part.axes]
    if part.inner is not None:
        group["inner_basis"] = part.inner


def read_model(path: Path) -> Model:
    with hdf5.reading(path, "model") as file:
        card = read_card(file)

    def parts(branch: str) -> list[Part]:
        with hdf5.malformed(path):
            if "parts" not in file:
                return [_read_part(file, {})]
            holder = file[f"parts/{card.branches.index(branch)}"]
            means: dict[h5py.Dataset, Array] = {}
            return [_read_part(holder[str(number)], means) for number in range(len(holder))]

    return Model(str(path), card, parts)


def _read_part(group: h5py.Group, means: dict[h5py.Dataset, Array]) -> Part:
    if group["mean"] not in means:
        means[group["mean"]] = group["mean"][:]
    return Part(
        means[group["mean"]],
        group["basis"][:],
        group["spectrum"][:],
        float(group.attrs["eigenvalue_sum"]),
        group.attrs["side"],
        group["inner_basis"][:] if "inner_basis" in group else None,
    )
