"""What each map means, in words."""

from typing import NamedTuple

from autoprotocol.forward.model import Model, unit_of

_FIXED = {
    "residual": "The RMS misfit of the re-simulated signal, over the scenario's noise",
    "flags": "1: outside the trained range; 2: a misfit beyond 99% of simulated tissue's; 3: both",
    "noise": "The inferred standard deviation of the noise, over M0",
    "free_energy": "The variational bound on the log evidence; higher is better",
    "m0": "The signal of a fully relaxed 90 degree image, on the images' scale",
}


class Legend(NamedTuple):
    name: str
    unit: str
    description: str

    @property
    def heading(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def sidecar(self) -> dict[str, str]:
        return {"Units": self.unit or "1", "Description": self.description}


def legend(name: str, model: Model) -> Legend:
    if name in _FIXED:
        return Legend(name, "arbitrary" if name == "m0" else "", _FIXED[name])
    if name.endswith(".ph"):
        return Legend(name, "", "pH, from the exchange rate and the user's calibration")
    parameter = name.removesuffix("_sd")
    prior = model.priors[parameter]
    own = f"{parameter}, within {prior.low:g} to {prior.high:g}"
    return Legend(
        name,
        unit_of(parameter),
        own if name == parameter else f"The standard deviation of {parameter}",
    )
