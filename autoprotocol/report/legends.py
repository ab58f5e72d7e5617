"""What each map means, in words."""

from typing import NamedTuple

from autoprotocol.forward.model import Model, unit_of

_FIXED = {
    "residual": "The RMS misfit of the re-simulated signal, divided by the scenario's noise",
    "flags": "1: outside the trained range; 2: a misfit beyond 99% of simulated tissue's; 3: both",
    "noise": "The inferred standard deviation of the noise, divided by M0",
    "free_energy": "The variational bound on the log evidence; higher is better",
    "r_hat": "The largest split R-hat of the estimates; above 1.2 the chains have not mixed",
    "ess": "The smallest effective sample size of the estimates",
    "m0": "The signal of a fully relaxed 90 degree image, on the images' scale",
}

ENDINGS = {
    "_sd": "The standard deviation",
    "_low": "The posterior's 2.5th percentile",
    "_high": "The posterior's 97.5th percentile",
}


class Legend(NamedTuple):
    """A map's name, unit and meaning."""

    name: str
    unit: str
    description: str

    @property
    def heading(self) -> str:
        return f"{self.name} ({self.unit})" if self.unit else self.name

    @property
    def sidecar(self) -> dict[str, str]:
        return {"Units": self.unit or "1", "Description": self.description}


def range_end(model: Model, name: str, end: str) -> str:
    """Words for a value beyond the "low" or the "high" end of its range."""
    prior = model.priors[name]
    side = f"below {prior.low:g}" if end == "low" else f"above {prior.high:g}"
    return f"{name} {side} {unit_of(name)}".rstrip()


def legend(name: str, model: Model) -> Legend:
    """Describe the map of this name, which `reconstruct` makes for this model."""
    if name in model.priors:
        marginal = model.priors[name]
        formula = model.prior.formulas.get(name)
        subject = f"{name} = {formula.text}" if formula else name
        return Legend(
            name, unit_of(name), f"{subject}, within {marginal.low:g} to {marginal.high:g}"
        )
    if name in _FIXED:
        return Legend(name, "arbitrary" if name == "m0" else "", _FIXED[name])
    if name.endswith(".ph"):
        return Legend(name, "", "pH, from the exchange rate and the user's calibration")
    if name.endswith(".correlation"):
        return Legend(name, "", "The posterior's correlation of the pool's size with its rate")
    ending = name[name.rindex("_") :]
    target = name.removesuffix(ending)
    return Legend(name, unit_of(target), f"{ENDINGS[ending]} of {target}")
