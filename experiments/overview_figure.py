"""The README's figure: one digital phantom, under a published schedule and a learned one."""

import numpy as np
from common import HERE, benchmark, kept_run, noisy, rival
from figures import INK, panels

import autoprotocol

NAME = "larginine-9.4t"
MAPS = {
    "amine.concentration_mm": ("Concentration (mM)", "mM"),
    "amine.k_hz": ("Exchange rate (1/s)", "/s"),
}


def phantom():
    """Nine vials. The concentration rises to the right, and the rate downwards."""
    (row, down), (column, across) = (np.divmod(x, 20) for x in np.mgrid[:60, :60])
    values = dict(zip(MAPS, (np.choose(column, [30, 65, 100]), np.choose(row, [300, 750, 1200]))))
    return values, np.hypot(down - 9.5, across - 9.5) < 9


def main():
    scenario = benchmark(NAME)
    truth, inside = phantom()
    runs = {
        "Published": kept_run(f"{NAME}-published", scenario, rival(NAME)),
        "Learned": kept_run(NAME, scenario),
    }
    with panels(2, 3, 3, 2.1) as (figure, axes):
        b1_ut, tsat_s, offset_ppm, _, trec_s = runs["Learned"].schedule
        starts_s = np.cumsum(tsat_s + trec_s) - tsat_s - trec_s
        for ax, values, label in zip(axes[:, 0], (b1_ut, offset_ppm), ("B1 (µT)", "Offset (ppm)")):
            ax.bar(starts_s, values * (b1_ut > 0), tsat_s, align="edge", color=INK)
            ax.set(xlabel="Time (s)", ylabel=label)
        axes[0, 0].set_title("The learned schedule")
        for (label, run), column in zip(runs.items(), axes.T[1:]):
            clean = np.asarray(autoprotocol.simulate(scenario, run.schedule, truth, "numerical"))
            images = noisy(clean, scenario.noise, np.random.default_rng(0))
            maps = autoprotocol.reconstruct(run, images, mask=inside).arrays
            for ax, (name, (title, unit)) in zip(column, MAPS.items()):
                rmse = np.sqrt(np.nanmean((maps[name] - truth[name]) ** 2))
                prior = scenario.model.priors[name]
                shown = ax.imshow(maps[name], "viridis", vmin=prior.low, vmax=prior.high)
                ax.set_title(f"{label}: RMSE {rmse:.2g} {unit}")
                ax.set_axis_off()
                figure.colorbar(shown, label=title)
        figure.savefig(HERE.parent / "docs" / "overview.png")


if __name__ == "__main__":
    main()
