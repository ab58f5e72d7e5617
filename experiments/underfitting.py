"""The bias of fitting fewer pools than a tissue has, after Smith et al.

Values are those of van Zijl et al. (2018) in the pulseq-cest library, with the semisolid
pool at 20%. The fits are variational Bayes, on the numerical solver like the truth.
"""

import functools
import json

import numpy as np
from common import noisy, save, scenario_of, shared

import autoprotocol
from autoprotocol import units
from autoprotocol.estimators import contrasts, fits
from autoprotocol.estimators.likelihood import Likelihood
from autoprotocol.estimators.voxels import Voxels
from autoprotocol.forward.batches import in_batches
from autoprotocol.scenario.file import load_tissue

SOLUTES = ["amide", "guanidinium", "rNOE_2", "rNOE_3", "rNOE_4"]
NOISE, REPEATS = 1e-4, 8  # of M0; a 7° image has an eighth of that signal
FAR = [7.5, 15, 30, 60, 100]


def true_values():
    model, _ = load_tissue(shared() / "data" / "pools" / "GM_vanZijl2018_11pool_bmsim.yaml")
    return {name: prior.middle for name, prior in model.parameters} | {"mt.f": 0.2}


def scenario(values, solutes, free):
    """With these solutes. Each free parameter ranges from a fifth to three times its value."""
    groups = {name: {} for name in ("water", "mt", *solutes)}
    for name, value in values.items():
        group, _, key = name.partition(".")
        if group in groups:
            groups[group][key] = [value / 5, 3 * value] if name in free else value
    groups["mt"]["lineshape"] = "super-lorentzian"
    keys = {
        "scanner": {"b0_t": 3},
        "tissue": {"water": groups.pop("water"), "pools": groups},
        "estimate": free,
        "noise": NOISE,
        "m0": "known",
        "saturation": {
            "pulse": "gaussian",
            "pulse_s": 0.02,
            "gap_s": 0.02,
            "samples": 40,
            "spoil": True,
        },
        "readout": {"steady_state": True},
    }
    return scenario_of(json.dumps(keys))


def fitted(own, schedule, signals):
    model, count = own.model, len(signals)
    simulate = functools.partial(autoprotocol.simulate, own, schedule, solver="numerical")
    likelihood = Likelihood(model, lambda values: in_batches(simulate, 32, dict(values)), None)
    voxels = Voxels(signals, {}, np.full(count, NOISE, np.float32), np.arange(count))
    found = fits.bayes(
        likelihood, voxels, {n: np.full(count, model.priors[n].middle) for n in model.varying}
    )
    return found.value, float(np.median(likelihood.misfit(found.value, voxels)[0]) / NOISE)


def main():
    values = true_values()
    semisolid = ["mt.f", "mt.k_hz", "mt.t2_s", "water.t2_s"]
    amide, every = (
        [f"{p}.{k}" for p in pools for k in ("f", "k_hz")] for pools in (["amide"], SOLUTES)
    )
    whole = scenario(values, SOLUTES, [*semisolid, *every])
    per_degree = np.radians(1) / (
        units.GAMMA_RAD_S_PER_UT * whole.acquisition.saturation.shape.area * 0.02
    )
    offsets, flips = [*np.linspace(-5, 5, 36), *FAR, *FAR], np.repeat([180, 540], [41, 5])
    schedule = autoprotocol.Schedule(
        *np.broadcast_arrays(flips * per_degree, 1.98, offsets, 7.0, 0.02)
    )
    truth = {name: np.array([values[name]]) for name in whole.estimate}
    clean = np.asarray(autoprotocol.simulate(whole, schedule, truth, "numerical"))
    signals = noisy(np.repeat(clean, REPEATS, axis=0), NOISE, np.random.default_rng(0))
    image = autoprotocol.Schedule(*(x[:1] for x in schedule))
    pool = next(pool for pool in whole.model.pools if pool.name == "amide")

    def mtr_star(found):
        return (
            100 * contrasts.mtr_star(whole.model, pool, image, {n: found[n] for n in amide}).mean()
        )

    def fit(solutes, free, images, given=values):
        part = autoprotocol.Schedule(*(x[images] for x in schedule))
        found, residual = fitted(scenario(given, solutes, free), part, signals[:, images])
        row = {"mt_percent": 100 * np.mean(found.get("mt.f", given["mt.f"])), "residual": residual}
        return found, row | ({"amide_mtr_star_percent": mtr_star(found)} if solutes else {})

    near, far, both = slice(36), slice(36, None), slice(None)
    results = {"truth": {"mt_percent": 20, "amide_mtr_star_percent": mtr_star(truth)}}
    results["three pools"] = fit(["amide"], [*semisolid, *amide], both)[1]
    results["three pools, within 5 ppm"] = fit(["amide"], [*semisolid, *amide], near)[1]
    results["seven pools"] = fit(SOLUTES, [*semisolid, *every], both)[1]
    first, results["semisolid, from the far offsets"] = fit([], semisolid, far)
    held = values | {name: float(np.mean(first[name])) for name in semisolid[:3]}
    results["then three pools"] = fit(["amide"], ["water.t2_s", *amide], near, held)[1]
    results["then seven pools"] = fit(SOLUTES, ["water.t2_s", *every], near, held)[1]
    save("underfitting", results)


if __name__ == "__main__":
    main()
