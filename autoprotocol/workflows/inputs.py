"""The files that a job reads, which its output must leave alone, and their image axis."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from autoprotocol.errors import adding_remedy
from autoprotocol.formats.results import FIXED_FILES, SEGMENT_FILES
from autoprotocol.formats.volumes import parse_source
from autoprotocol.images.series import AmbiguousAxisError, ImageCountError
from autoprotocol.scenario.named_files import named_files
from autoprotocol.scenario.schema import Scenario


def paths_among(*arguments: object) -> list[Path]:
    """The files that these arguments name. Arrays, numbers and None name none."""
    return [parse_source(x).path for x in arguments if isinstance(x, str | os.PathLike)]


def files_of_scenario(scenario: Scenario) -> list[Path]:
    """The files that a scenario names."""
    return named_files(scenario.source)


def files_of_run(folder: Path) -> list[Path]:
    """The files that a run folder holds under fixed names."""
    return [folder / name for name in FIXED_FILES["run"] + SEGMENT_FILES]


@contextlib.contextmanager
def naming_axis_options() -> Iterator[None]:
    """Add the options that mend them to the errors of `as_series` and `guess_image_axis`."""
    with (
        adding_remedy(AmbiguousAxisError, "Say which with --image-axis 0 or --image-axis -1."),
        adding_remedy(
            ImageCountError,
            "Use the run that this scan played, drop leading images with --skip N or --m0-first, "
            "or name another axis with --image-axis.",
        ),
    ):
        yield
