"""Networks in safetensors files, which hold numbers and text and can run no code."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, path_aware_map
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from autoprotocol.denoising.network import Denoiser, untrained_denoiser
from autoprotocol.errors import InputError
from autoprotocol.estimators.network import Network, groups
from autoprotocol.estimators.regressor import Perceptron, Regressor, Weights
from autoprotocol.forward.model import Model
from autoprotocol.runtime.trees import digest
from autoprotocol.schedule.record import Schedule

_WIDEST = 1024
_DEEPEST = 32


def write_network(path: Path, network: Network, schedule: Schedule) -> None:
    """Write a network, with the schedule and the ranges that it was trained for."""
    first = network.regressors[0].perceptron
    last = network.regressors[-1].perceptron
    layout = {"hidden": first.hidden, "residual_layers": first.residual_layers}
    layout |= {"nuisance_hidden": last.hidden} | _interface(network.model, schedule)
    if not network.is_linear and (names := _log_scaled(network.model)):
        layout["log_scaled"] = names
    regressors = {str(i): _arrays_of(x) for i, x in enumerate(network.regressors)}
    path.write_bytes(save(_tensors({"regressors": regressors}), {"network": json.dumps(layout)}))


def read_network(path: Path, model: Model, schedule: Schedule, version: int) -> Network:
    """Read a network. Refuse one that was trained for another schedule, targets or ranges.

    One of format 1 saw one noise level, so its values ignore the level and its sds scale with it.
    One that lists nothing as `log_scaled` maps its log ranges linearly.
    """
    try:
        with safe_open(path, "numpy") as file:
            layout = json.loads(file.metadata()["network"])
            hidden = tuple(layout.pop("hidden"))
            residual_layers = layout.pop("residual_layers", 0)
            log_scaled = layout.pop("log_scaled", [])
            nuisance_hidden = tuple(layout.pop("nuisance_hidden", hidden))
            if layout != _interface(model, schedule) or log_scaled not in ([], _log_scaled(model)):
                raise InputError(
                    f"{path}: trained for another scenario or schedule than this folder now "
                    "holds. Undo the edit, or run `autoprotocol train` for a new network."
                )

            widths = (*hidden, *nuisance_hidden)
            if max(widths) > _WIDEST or len(widths) + residual_layers > _DEEPEST:
                raise ValueError("its layers are too many or too wide")
            inputs = schedule.images + len(model.known)
            regressors = []
            shapes = zip((hidden, nuisance_hidden), map(len, groups(model)), (residual_layers, 0))
            for index, shape in enumerate(shapes):
                blank = Regressor.untrained(inputs, Perceptron(*shape), None)
                stored = {
                    name: x
                    for name, x in _arrays_of(blank).items()
                    if version > 1 or not name.startswith("by_noise.")
                }
                arrays = _arrays_of(blank) | _read(file, stored, "regressors", str(index))
                whitening = {name: arrays.pop(name) for name in ("centre", "rotation")}
                regressors.append(blank.replace(weights=arrays, **whitening))
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{path}: not a readable network ({error}). Restore the file.") from None
    return Network(model, tuple(regressors), is_linear=log_scaled != _log_scaled(model))


def write_denoiser(path: Path, denoiser: Denoiser) -> None:
    """Write a denoiser's weights, with their checksum."""
    tensors = _tensors(denoiser)
    path.write_bytes(save(tensors, {"checksum": digest(tensors)}))


def read_denoiser(path: Path) -> Denoiser:
    """Read a denoiser. Refuse one that is damaged."""
    shapes = jax.eval_shape(lambda: untrained_denoiser(jax.random.key(0)))
    try:
        with safe_open(path, "numpy") as file:
            denoiser = _read(file, shapes)
            written = (file.metadata() or {}).get("checksum")
        if written and written != digest(_tensors(denoiser)):
            raise ValueError("it was damaged after training")
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(
            f"{path}: not a readable denoiser ({error}). Make one with `autoprotocol "
            "train-denoiser`."
        ) from None
    return denoiser


def _arrays_of(regressor: Regressor) -> Weights:
    return regressor.weights | {"centre": regressor.centre, "rotation": regressor.rotation}


def _tensors(weights: Weights) -> dict[str, np.ndarray]:
    return {name: np.array(x, order="C") for name, x in flatten_dict(weights, sep=".").items()}


def _read(file: Any, like: Weights, *prefix: str) -> Weights:
    """The file's tensors under this prefix, with the nesting and the shapes of `like`."""

    def tensor(path: tuple[Any, ...], like: jax.Array) -> jax.Array:
        values = file.get_tensor(".".join((*prefix, *path))).reshape(like.shape)
        if not np.isfinite(values).all():
            raise ValueError("some of its weights are not finite")
        return jax.device_put(values)

    return dict(path_aware_map(tensor, like))


def _log_scaled(model: Model) -> list[str]:
    """The inputs and outputs whose ranges are logarithmic."""
    names = (*(known.name for known in model.known), *model.estimate, *model.nuisances)
    return [name for name in dict.fromkeys(names) if model.priors[name].is_log]


def _interface(model: Model, schedule: Schedule) -> dict[str, Any]:
    """How inputs are normalized and what outputs mean, as JSON."""

    def ranges(names: tuple[str, ...]) -> list[list[Any]]:
        return [[name, model.priors[name].low, model.priors[name].high] for name in names]

    return {
        "schedule": {k: [float(f"{x:.12g}") for x in v] for k, v in schedule._asdict().items()},
        "normalization": "m0" if model.m0_known else "2-norm",
        "known": ranges(tuple(known.name for known in model.known)),
        "outputs": [ranges(names) for names in groups(model)],
    }
