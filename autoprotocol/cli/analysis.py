"""What `check`, `compare`, `sweep` and `landscape` print."""

from typing import TYPE_CHECKING

from autoprotocol.cli.display import table, warn
from autoprotocol.forward.model import unit_of

if TYPE_CHECKING:
    from autoprotocol import Check, Comparison, Landscape, Scenario, Sweep

_MIN_MAP_GAIN = 1.05
_MAX_CONFUSIONS = 8


def check_summary(check: "Check", scenario: "Scenario") -> None:
    """Print the predicted errors, the confounded parameters, and which known maps would help."""
    priors = scenario.model.priors
    time_s = scenario.acquisition.time_s(check.schedule)
    print(
        f"{scenario.source.name} is valid. The Cramer-Rao bound after a quick search, for "
        f"{check.schedule.images} images in {time_s:.4g} s; optimize usually does better:"
    )
    rows = (
        [
            name,
            f"{nrmse * priors[name].width:.3g} {unit_of(name)}".strip(),
            f"{nrmse:.2%}",
            f"{nrmse * priors[name].width / priors[name].spread:.1%}",
        ]
        for name, nrmse in check.nrmse.items()
    )
    table(["parameter", "RMSE", "of the range", "of the prior's sd"], rows)
    for parameter, other, correlation, factor in check.confusions[:_MAX_CONFUSIONS]:
        print(
            f"{parameter} is hard to tell from {other} (correlation {correlation:.2f}): knowing "
            f"that would divide its error by {factor:.1f}."
        )
    if not check.confusions:
        print("No parameter is badly confused with another.")
    helpful = [f"{name} ({x:.2f})" for name, x in check.gains.items() if x >= _MIN_MAP_GAIN]
    if helpful:
        print(f"An exact map would divide the errors by this much: {', '.join(helpful)}.")
    else:
        print("No known map would lower the errors by more than 5%.")


def comparison_summary(comparison: "Comparison") -> None:
    """Print one column for each schedule, with its cost, errors and gains."""
    scores = list(comparison.scores.values())
    rows = [["time", *(f"{score['scan_time_s']:.4g} s" for score in scores)]]
    rows += [["B1 RMS", *(f"{score['b1_rms_ut']:.3g} uT" for score in scores)]]
    rows += [[name, *(f"{s['nrmse'][name]:.2%}" for s in scores)] for name in scores[0]["nrmse"]]
    rows += [["gain", *(f"{score['gain']:.2f}" for score in scores)]]
    cases = list(scores[0]["mismatch"])[1:]  # the first has no mismatch
    rows += [[f"gain: {x}", *(f"{s['mismatch_gain'][x]:.2f}" for s in scores)] for x in cases]
    table(["", *comparison.scores], rows)
    print(f"See {comparison.folder / 'compare.html'}")
    warn(comparison.warnings)


def sweep_summary(sweep: "Sweep") -> None:
    """Print the errors at each time budget, and the shortest scan that meets the targets."""
    rows = (
        [x["run"], str(x["images"]), *(f"{e:.2%}" for e in (*x["nrmse"].values(), x["mean"]))]
        for x in sweep.points
    )
    table(["run", "images", *sweep.points[0]["nrmse"], "mean"], rows)
    targets = " and ".join(sweep.errors)
    if shortest := sweep.shortest:
        run = sweep.folder / shortest["run"]
        print(f"The shortest scan within {targets} takes {shortest['scan_time_s']:.4g} s: {run}")
    elif targets:
        print(f"No scan within max_time_s meets {targets}. Raise max_time_s, and sweep again.")
    print(f"See {sweep.folder / 'front.png'}")


def landscape_summary(landscape: "Landscape") -> None:
    """Print how well each cheap loss predicts a trained network's error."""
    rows = (
        [
            entry["surface"].partition(" (")[0],
            entry["loss"],
            f"{entry['rank_correlation']:.2f}",
            f"{entry['regret']:.2f}",
        ]
        for entry in landscape.ranking
    )
    table(["surface", "loss", "rank correlation", "error at its optimum / lowest"], rows)
    print(f"See {landscape.folder / 'surfaces.png'} and {landscape.folder / 'paths.png'}")
