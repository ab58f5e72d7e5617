"""compare.html."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from autoprotocol.forward.model import Model
from autoprotocol.report.figures import schedule_figure
from autoprotocol.report.html import filled
from autoprotocol.report.style import ACCENT, INK, panels, png
from autoprotocol.schedule.record import Schedule

_COLUMNS = 3


def render_comparison(
    model: Model, schedules: Mapping[str, Schedule], scores: dict[str, Any], warnings: list[str]
) -> str:
    """Fill in compare.html. `schedules` and `scores` are keyed by each schedule's label."""
    return filled(
        "comparison.html",
        model=model,
        scores=scores,
        warnings=warnings,
        errors_figure=_errors_figure(model, scores),
        schedule_figures={label: schedule_figure(x) for label, x in schedules.items()},
    )


def _errors_figure(model: Model, scores: dict[str, Any]) -> str:
    columns = min(len(model.estimate), _COLUMNS)
    rows = -(-len(model.estimate) // columns)
    positions = np.arange(len(scores))
    with panels(rows, columns, 9 / columns, 1.2 + 0.35 * len(scores)) as (figure, axes):
        for ax, name in zip(axes.flat, model.estimate):
            network, bound, dictionary, interval = (
                100 * np.array([score[key][name] for score in scores.values()])
                for key in ("nrmse", "bound", "dictionary", "rmse_interval")
            )
            reach = np.abs(interval.T / model.priors[name].width - network)
            ax.barh(positions, network, 0.6, xerr=reach, color=INK, alpha=0.7, label="Network")
            ax.plot(bound, positions, "|", color="black", ms=16, label="Bound")
            ax.plot(dictionary, positions, "o", color=ACCENT, ms=4, label="Dictionary")
            labels = [label[-28:] for label in scores] if ax in axes[:, 0] else []
            ax.set(title=name, xlabel="RMSE (% of range)", yticks=positions, yticklabels=labels)
            ax.invert_yaxis()
        for ax in axes.flat[len(model.estimate) :]:
            ax.set_axis_off()
        figure.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        return png(figure)
