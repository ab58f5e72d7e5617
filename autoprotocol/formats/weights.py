"""Networks in safetensors files, which hold numbers and text and can run no code."""

import json
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from autoprotocol.denoising.network import Denoiser
from autoprotocol.errors import InputError
from autoprotocol.estimators.network import Network, groups
from autoprotocol.forward.model import Model
from autoprotocol.schedule.record import Schedule

_WIDEST, _DEEPEST = 1024, 32


def write_network(path: Path, network: Network, schedule: Schedule) -> None:
    layout = {"hidden": network.hidden, "residual_layers": len(network.regressors[0].residuals)}
    layout |= {"nuisance_hidden": network.nuisance_hidden} | _interface(network.model, schedule)
    path.write_bytes(save(_tensors(network), {"network": json.dumps(layout)}))


def read_network(path: Path, model: Model, schedule: Schedule, version: int) -> Network:
    """Refuses a network that was trained for another schedule, or other parameters or ranges.

    One of format 1 saw one noise level. Its values ignore the level, and its deviations scale.
    """
    try:
        with safe_open(path, "numpy") as file:
            layout = json.loads(file.metadata()["network"])
            hidden, residual_layers = tuple(layout.pop("hidden")), layout.pop("residual_layers", 0)
            nuisance_hidden = tuple(layout.pop("nuisance_hidden", hidden))
            if layout != _interface(model, schedule):
                raise InputError(
                    f"{path}: trained for another scenario or schedule than this folder now "
                    "holds. Undo the edit, or run `autoprotocol train` for a new network."
                )

            widths = (*hidden, *nuisance_hidden)
            if max(widths) > _WIDEST or len(widths) + residual_layers > _DEEPEST:
                raise ValueError("its layers are too many or too wide")
            network = Network(model, schedule.images, hidden, nuisance_hidden, None)
            network.regressors[0].deepen(residual_layers)
            for name, variable in _variables(network).items():
                if version > 1 or ".by_noise." not in name:
                    variable.set_value(_tensor(file, name, variable))
    except InputError:
        raise
    except (OSError, SafetensorError, KeyError, TypeError, ValueError, IndexError) as error:
        raise InputError(f"{path}: not a readable network ({error}). Restore the file.") from None
    return network


def write_denoiser(path: Path, denoiser: Denoiser) -> None:
    path.write_bytes(save(_tensors(denoiser)))


def read_denoiser(path: Path) -> Denoiser:
    denoiser = nnx.eval_shape(lambda: Denoiser(nnx.Rngs(0)))
    try:
        with safe_open(path, "numpy") as file:
            for name, variable in _variables(denoiser).items():
                variable.set_value(_tensor(file, name, variable))
    except (OSError, SafetensorError, ValueError) as error:
        raise InputError(
            f"{path}: not a readable denoiser ({error}). Make one with `autoprotocol "
            "train-denoiser`."
        ) from None
    return denoiser


def _tensor(file: Any, name: str, like: nnx.Variable) -> jax.Array:
    return jax.device_put(file.get_tensor(name).reshape(like.shape))


def _tensors(network: nnx.Module) -> dict[str, np.ndarray]:
    return {name: np.array(x[...], order="C") for name, x in _variables(network).items()}


def _variables(network: nnx.Module) -> dict[str, nnx.Variable]:
    found = nnx.iter_graph(network)
    return {".".join(map(str, path)): x for path, x in found if isinstance(x, nnx.Variable)}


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
