"""The report's figures, as PNG data."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from autoprotocol.design.task import Design
from autoprotocol.estimators.evaluation import Evaluation
from autoprotocol.report.style import ACCENT, INK, panels, png, with_unit
from autoprotocol.schedule.record import Schedule
from autoprotocol.training import Curve

_SCHEDULE_LABELS = ("B1 (µT)", "Tsat (s)", "Offset (ppm)", "Flip (°)", "Trec (s)")
_BINS = 12
_FAR_PPM = 100


def schedule_figure(schedule: Schedule) -> str:
    """Draw a bar chart of each setting against the image number."""
    with panels(len(schedule), 1, 9, 1.05) as (figure, axes):
        images = np.arange(1, schedule.images + 1)
        for ax, values, label in zip(axes.flat, schedule, _SCHEDULE_LABELS):
            ax.bar(images, values, 0.7, color=INK)
            ax.axhline(0, color="0.3", linewidth=0.6)
            ax.set(ylabel=label, xlim=(0.3, schedule.images + 0.7))
            ax.xaxis.set_major_locator(MaxNLocator(15, integer=True))
            ax.label_outer()
        _cut_far_offsets(axes[2, 0], np.asarray(schedule.offset_ppm))
        axes[-1, 0].set_xlabel("Image")
        figure.align_ylabels()
        return png(figure)


def _cut_far_offsets(ax: Axes, offsets_ppm: np.ndarray) -> None:
    """An M0 image's bar would flatten the others, so it leaves the plot and gets a label."""
    is_far = np.abs(offsets_ppm) >= _FAR_PPM
    reach_ppm = 1.1 * np.abs(offsets_ppm[~is_far]).max(initial=0)
    if not is_far.any() or not 0 < reach_ppm < _FAR_PPM / 2:
        return
    ax.set_ylim(-reach_ppm, reach_ppm)
    for index in np.flatnonzero(is_far).tolist():
        far_ppm = offsets_ppm[index]
        side = "top" if far_ppm > 0 else "bottom"
        ax.text(index + 1, 0, f" {far_ppm:.0f} ", rotation=90, ha="center", va=side, size=7)


def training_figure(design: Design, final: Curve, names: tuple[str, ...]) -> str:
    """Draw the search's history, and the learning curves of the targets with these names."""
    curves = {"Schedule and network together": design.joint, "Network, final schedule": final}
    drawn = {title: curve for title, curve in curves.items() if curve}
    count = len(drawn) + bool(design.search)
    with panels(1, count, 9 / max(count, 1.5), 3) as (figure, axes):
        if design.search:
            rounds = np.arange(1, len(design.search) + 1)
            history = np.array(design.search) * (1 if design.objective else 100)
            label = design.objective or "Cramér-Rao bound (% of range)"
            axes[0, 0].plot(rounds, history, "o-", color="0.25", markersize=3)
            axes[0, 0].set(title="Search", xlabel="Round", ylabel=label)
            axes[0, 0].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        for ax, (title, curve) in zip(axes[0, -len(drawn) :], drawn.items()):
            lines = ax.semilogy(curve.steps, 100 * np.sqrt(curve.metrics))
            ax.set(title=title, xlabel="Step", ylabel="RMSE (% of range)")
            ax.xaxis.set_major_locator(MaxNLocator(4))
            low, high = ax.get_ylim()
            ax.set_ylim(low / 1.3, high * 1.3)
            ax.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
            ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            ax.yaxis.set_minor_formatter(NullFormatter())
        figure.legend(lines, names, loc="outside lower center", ncols=min(len(names), 3))
        return png(figure)


def accuracy_figure(evaluation: Evaluation, name: str) -> str:
    """Estimated against true values, and the bias and spread across the range."""
    prior = evaluation.model.priors[name]
    truth = np.asarray(evaluation.truth[name])
    error = evaluation.error(name)
    sd = np.asarray(evaluation.sd[name])
    with panels(1, 2, 4.5, 3.2) as (figure, ((left, right),)):
        ends = (prior.low, prior.high)
        left.plot(truth[:4000], evaluation.value[name][:4000], ".", color=INK, ms=2, alpha=0.3)
        left.plot(ends, ends, color=ACCENT, linewidth=0.8)
        left.set(xlabel=with_unit("True", name), ylabel=with_unit("Estimated", name))

        bins = np.array_split(np.argsort(truth), _BINS)
        centre, bias, spread, reported = np.transpose(
            [
                (truth[b].mean(), error[b].mean(), error[b].std(), np.sqrt(np.mean(sd[b] ** 2)))
                for b in bins
            ]
        )
        right.axhline(0, color="0.3", linewidth=0.6)
        right.fill_between(
            centre, bias - spread, bias + spread, color=INK, alpha=0.2, lw=0, label="± spread"
        )
        right.plot(centre, bias, "o-", color=INK, markersize=3, label="Bias")
        right.plot(centre, reported, "--", color=ACCENT, label="± reported sd")
        right.plot(centre, -reported, "--", color=ACCENT)
        right.set(xlabel=with_unit("True", name), ylabel=with_unit("Error", name), xlim=ends)
        right.legend(ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
        return png(figure)
