"""report.html: one page that needs no other file."""

from typing import Any

from autoprotocol.design.task import Design
from autoprotocol.estimators.evaluation import HELD_OUT_TISSUES, Evaluation
from autoprotocol.report import figures
from autoprotocol.report.assumptions import assumptions
from autoprotocol.report.html import filled
from autoprotocol.report.run_sheet import run_sheet
from autoprotocol.report.sequence import sequence_figure
from autoprotocol.training import Curve


def render(
    design: Design,
    final: Curve,
    evaluation: Evaluation,
    metrics: dict[str, Any],
    target: str,
) -> str:
    model = evaluation.model
    return filled(
        "page.html",
        model=model,
        metrics=metrics,
        schedule=design.schedule,
        rows=list(zip(*design.schedule)),
        tissues=HELD_OUT_TISSUES,
        assumptions=assumptions(model),
        schedule_figure=figures.schedule_figure(design.schedule),
        sequence_figure=sequence_figure(design.schedule, model.acquisition),
        run_sheet=run_sheet(model, design.schedule, target),
        training_figure=figures.training_figure(design, final, model.estimate),
        accuracy={name: figures.accuracy_figure(evaluation, name) for name in model.estimate},
    )
