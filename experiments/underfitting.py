"""The bias of fitting fewer pools than a tissue has, after Smith et al.

Values are those of van Zijl et al. (2018) in the pulseq-cest library, with the semisolid
pool at 20%. The fits are variational Bayes, on the numerical solver like the truth.
"""

import numpy as np
from common import RAD_S_PER_UT, noisy, save, shared

import autoprotocol

SOLUTES = ["amide", "guanidinium", "rNOE_2", "rNOE_3", "rNOE_4"]
NOISE = 1e-4  # of M0; a 7° image has an eighth of that signal
REPEATS = 8
FAR = [7.5, 15, 30, 60, 100]
IDEAL = {"water.t1_s": 1.0, "water.t2_s": 0.14, "amide.t1_s": 1.0, "amide.t2_s": 0.01}


def true_values():
    file = shared() / "data" / "pools" / "GM_vanZijl2018_11pool_bmsim.yaml"
    tissue = {"pool_file": file, "pools": {"mt": {"f": [0.1, 0.3]}}}
    keys = {"scanner": {"b0_t": 3}, "tissue": tissue, "estimate": ["mt.f"], "noise": NOISE}
    priors = autoprotocol.load_scenario(keys).model.priors
    return {name: prior.middle for name, prior in priors.items()} | {"mt.f": 0.2}


def scenario(values, pools, free):
    """With these pools. Each free parameter ranges from a fifth to three times its value."""
    groups = {name: {} for name in ("water", *pools)}
    for name, value in values.items():
        group, _, key = name.partition(".")
        if group in groups:
            groups[group][key] = [value / 5, 3 * value] if name in free else value
    if "mt" in groups:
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
    return autoprotocol.load_scenario(keys)


def fitted(model, schedule, signals):
    """The estimates, and the median RMS residual divided by the noise."""
    values = autoprotocol.estimate(model, schedule, signals, "bayes", solver="numerical").value
    expected = np.hypot(autoprotocol.simulate(model, schedule, values, "numerical"), NOISE)
    return values, float(np.median(np.sqrt(((expected - signals) ** 2).mean(axis=1))) / NOISE)


def mtr_star_percent(image, shift_ppm, values):
    """Amide's mean drop in Z at its own offset, alone with ideal water, under these pulses."""
    ideal = IDEAL | {"amide.shift_ppm": shift_ppm, "amide.f": 1e-3, "amide.k_hz": 100}
    alone = scenario(ideal, ["amide"], ["amide.f", "amide.k_hz"])
    image = image._replace(offset_ppm=np.array([shift_ppm]))
    saturated = autoprotocol.simulate(alone, image, values, "numerical")
    water, unsaturated = (
        autoprotocol.simulate(alone, x, {"amide.f": 0.0}, "numerical")
        for x in (image, image._replace(b1_ut=np.zeros(1)))
    )
    return 100 * float(((water - saturated) / unsaturated).mean())


def main():
    values = true_values()
    semisolid = ["mt.f", "mt.k_hz", "mt.t2_s", "water.t2_s"]
    amide, every = (
        [f"{p}.{k}" for p in pools for k in ("f", "k_hz")] for pools in (["amide"], SOLUTES)
    )
    whole = scenario(values, ["mt", *SOLUTES], [*semisolid, *every])
    per_degree = np.radians(1) / (
        RAD_S_PER_UT * whole.protocol.segments[0].saturation.shape.area * 0.02
    )
    offsets = [*np.linspace(-5, 5, 36), *FAR, *FAR]
    flips = np.repeat([180, 540], [41, 5])
    schedule = autoprotocol.Schedule(
        *np.broadcast_arrays(flips * per_degree, 1.98, offsets, 7.0, 0.02)
    )
    truth = {name: np.array([values[name]]) for name in whole.estimate}
    clean = np.asarray(autoprotocol.simulate(whole, schedule, truth, "numerical"))
    signals = noisy(np.repeat(clean, REPEATS, axis=0), NOISE, np.random.default_rng(0))
    image = autoprotocol.Schedule(*(x[:1] for x in schedule))

    def mtr_star(estimates):
        return mtr_star_percent(image, values["amide.shift_ppm"], {n: estimates[n] for n in amide})

    def fit(solutes, free, images, given=values):
        part = autoprotocol.Schedule(*(x[images] for x in schedule))
        maps, residual = fitted(scenario(given, ["mt", *solutes], free), part, signals[:, images])
        row = {"mt_percent": 100 * np.mean(maps.get("mt.f", given["mt.f"])), "residual": residual}
        return maps, row | ({"amide_mtr_star_percent": mtr_star(maps)} if solutes else {})

    near = slice(36)
    far = slice(36, None)
    both = slice(None)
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
