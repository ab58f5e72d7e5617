"""report.html: one page that needs no other file."""

from collections.abc import Sequence
from typing import Any

from autoprotocol.design.task import Design
from autoprotocol.estimators.evaluation import HELD_OUT_TISSUES, Evaluation
from autoprotocol.report import figures
from autoprotocol.report.assumptions import assumptions
from autoprotocol.report.html import filled
from autoprotocol.report.run_sheet import run_sheet
from autoprotocol.report.segments import names_by_image
from autoprotocol.report.sequence import sequence_figure
from autoprotocol.training import Curve


def render(
    design: Design,
    final: Curve,
    evaluation: Evaluation,
    metrics: dict[str, Any],
    target: str,
    file_names: Sequence[str] = (),
) -> str:
    """Fill in a run's report.

    Args:
        design: The schedule, and the curves of its search.
        final: The final network's learning curve.
        evaluation: Its estimates of held-out tissues.
        metrics: The content of metrics.json.
        target: The scenario's `scanner.target`.
        file_names: For each segment, the name of the file that it was read from, or "".
    """
    model = evaluation.model
    return filled(
        "page.html",
        model=model,
        metrics=metrics,
        schedule=design.schedule,
        rows=list(zip(*design.schedule)),
        segments=names_by_image(model.acquisition, design.schedule.images),
        tissues=HELD_OUT_TISSUES,
        assumptions=assumptions(model),
        schedule_figure=figures.schedule_figure(design.schedule),
        sequence_figure=sequence_figure(design.schedule, model.acquisition),
        run_sheet=run_sheet(model, design.schedule, target, file_names),
        training_figure=figures.training_figure(design, final, model.estimate),
        accuracy={name: figures.accuracy_figure(evaluation, name) for name in model.estimate},
    )
