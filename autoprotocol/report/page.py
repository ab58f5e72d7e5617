"""report.html: one page that needs no other file."""

from typing import Any

import jinja2

from autoprotocol.design.pipeline import Design
from autoprotocol.estimators.evaluation import HELD_OUT_TISSUES, Evaluation
from autoprotocol.forward.model import unit_of
from autoprotocol.report import figures
from autoprotocol.schedule.power import worst_b1_rms_ut
from autoprotocol.training import Curve
from autoprotocol.units import t_to_mhz


def render(design: Design, final: Curve, evaluation: Evaluation, metrics: dict[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("autoprotocol", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"unit": unit_of, "g": _significant}
    model = evaluation.model
    return environment.get_template("page.html").render(
        model=model,
        metrics=metrics,
        schedule=design.schedule,
        rows=list(zip(*design.schedule)),
        tissues=HELD_OUT_TISSUES,
        known={known.name for known in model.known},
        schedule_figure=figures.schedule_figure(design.schedule),
        sequence_figure=figures.sequence_figure(design.schedule, model.acquisition.delay_s),
        frequency_mhz=t_to_mhz(model.acquisition.b0_t),
        worst_b1_rms_ut=worst_b1_rms_ut(design.schedule, window_s=10),
        training_figure=figures.training_figure(design, final, model.estimate),
        accuracy={name: figures.accuracy_figure(evaluation, name) for name in model.estimate},
    )


def _significant(value: float, digits: int = 4) -> str:
    return f"{value:.{digits}g}"
