"""The peer: the same scan by `vmap(jax.scipy.linalg.expm)`, written as one would without tuning.

It is given every fair advantage: the smallest matrices, recovery on the z block alone, and the
readout delay solved once for each voxel.
"""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import expm

GAMMA = 2 * jnp.pi * 42.5764


def simulator(scenario):
    """For water, a solute called `amide` and a Lorentzian pool called `mt`."""
    middle = {name: prior.middle for name, prior in scenario.model.parameters}
    ppm, delay_s = scenario.scanner.field_t * GAMMA, scenario.readout.delay_s

    def voxel(schedule, values):
        p = middle | values
        r1w, r1s, r1m = (1 / p[f"{pool}.t1_s"] for pool in ("water", "amide", "mt"))
        r2w, r2s, t2m = 1 / p["water.t2_s"], 1 / p["amide.t2_s"], p["mt.t2_s"]
        fs, fm = p["amide.concentration_mm"] / 110_000, p["mt.f"]
        ks, km, scale = p["amide.k_hz"], p["mt.k_hz"], p["field.b1_scale"]
        kw, kv = ks * fs, km * fm
        rest = jnp.array([1, fs, fm])
        free = jnp.array([[-r1w - kw - kv, ks, km], [kw, -r1s - ks, 0], [kv, 0, -r1m - km]])
        delay = expm(free * delay_s)

        def propagators(b1_ut, tsat_s, offset_ppm, trec_s):
            w, dw = b1_ut * scale * GAMMA, (p["field.b0_shift_ppm"] - offset_ppm) * ppm
            ds, dm = dw + p["amide.shift_ppm"] * ppm, dw + p["mt.shift_ppm"] * ppm
            absorbed = w**2 * t2m / (1 + (dm * t2m) ** 2)
            a = jnp.array(
                [
                    [-r1w - kw - kv, ks, km, r1w, 0, -w, 0, 0],
                    [kw, -r1s - ks, 0, r1s * fs, 0, 0, 0, -w],
                    [kv, 0, -r1m - km - absorbed, r1m * fm, 0, 0, 0, 0],
                    [0, 0, 0, 0, 0, 0, 0, 0],
                    [0, 0, 0, 0, -r2w - kw, dw, ks, 0],
                    [w, 0, 0, 0, -dw, -r2w - kw, 0, ks],
                    [0, 0, 0, 0, kw, 0, -r2s - ks, ds],
                    [0, w, 0, 0, 0, kw, -ds, -r2s - ks],
                ]
            )
            full = expm(a * tsat_s)[:, :4]
            water = dw * (w * full[4] + dw * full[0]) / (w**2 + dw**2)
            return full[:3].at[0].set(water), expm(free * (trec_s - delay_s))

        def image(z, inputs):
            saturation, recovery, flip = inputs
            z = rest + delay @ (saturation @ jnp.append(z, 1) - rest)
            return rest + recovery @ (z.at[0].mul(jnp.cos(flip)) - rest), z[0] * jnp.sin(flip)

        b1_ut, tsat_s, offset_ppm, flip_deg, trec_s = schedule
        steps = jax.vmap(propagators)(b1_ut, tsat_s, offset_ppm, trec_s)
        return jax.lax.scan(image, rest, (*steps, jnp.radians(flip_deg) * scale))[1]

    return jax.vmap(voxel, (None, 0))
