"""The `simulate` command: the signals of one tissue, from files."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

from autoprotocol import units
from autoprotocol.formats.folders import Output, staged
from autoprotocol.formats.pulseq.reader import read_pulseq
from autoprotocol.formats.schedules import is_pulseq, read_schedule
from autoprotocol.formats.tables import OffsetUnit, TimeUnit
from autoprotocol.forward.model import Model
from autoprotocol.forward.signals import signals_and_mz
from autoprotocol.forward.tissue import tissue_of
from autoprotocol.physics.playback import play_recording
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.file import load_tissue
from autoprotocol.scenario.named_files import named_files
from autoprotocol.scenario.parsing import parse_yaml
from autoprotocol.scenario.pool_file import Playing
from autoprotocol.scenario.source import Source
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.recording import Image, IrreducibleError, split_images
from autoprotocol.schedule.reduction import reduce
from autoprotocol.workflows.simulation import check_times


class Spectrum(NamedTuple):
    """One value for each image, over water's equilibrium."""

    offset_ppm: np.ndarray
    mz: np.ndarray
    signal: np.ndarray
    method: str
    """How it was simulated, in words."""


@keeping_compiled_code()
def simulate_file(
    tissue: str | os.PathLike[str],
    schedule: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    time_unit: TimeUnit | None = None,
    offset_unit: OffsetUnit | None = None,
    force: bool = False,
) -> Spectrum:
    """Simulate a scenario's middle tissue, or a pulseq-cest pool file, under a table or .seq file.

    Uses the numerical solver in float64, and writes a CSV file to `output` if it is given.
    """
    model, playing = load_tissue(tissue)
    with jax.enable_x64(True):
        if is_pulseq(Path(schedule)):
            spectrum = _play_file(model, playing, Path(schedule))
        else:
            acquisition = model.acquisition
            table = read_schedule(
                schedule, time_unit=time_unit, offset_unit=offset_unit, acquisition=acquisition
            )
            spectrum = _play_schedule(model, acquisition.with_whole_pulses(table))
    if output is not None:
        path = Path(output)
        inputs = [Path(schedule), *named_files(Source(str(tissue), parse_yaml(Path(tissue))))]
        with staged(Output.of_file(path, force, inputs)) as stage:
            columns = np.transpose([np.arange(len(spectrum.mz)) + 1, *spectrum[:3]])
            header = "image,offset_ppm,mz,signal"
            np.savetxt(
                stage / path.name, columns, "%d,%.6g,%.10g,%.10g", header=header, comments=""
            )
    return spectrum


def _play_schedule(model: Model, schedule: Schedule) -> Spectrum:
    check_times(model.acquisition, schedule)
    signal, mz = (np.asarray(x[0]) for x in signals_and_mz(model, schedule, {}))
    method = "a dephased voxel, with Mz before each excitation"
    if model.acquisition.saturation.pulse_s:
        method += " and whole pulses"
    return Spectrum(np.asarray(schedule.offset_ppm), mz, signal, method)


def _play_file(model: Model, playing: Playing | None, path: Path) -> Spectrum:
    b0_t = model.acquisition.b0_t
    file = read_pulseq(path, b0_t)
    if playing is None:
        with contextlib.suppress(IrreducibleError):
            schedule, delay_s, spoiled = reduce(
                file.recording, b0_t, file.declared, model.acquisition
            )
            if spoiled:
                own = model.acquisition.readout
                readout = own._replace(delay_s=delay_s or model.acquisition.saturation.margin_s)
                acquisition = model.acquisition._replace(readout=readout)
                return _play_schedule(dataclasses.replace(model, acquisition=acquisition), schedule)

    reset_to, samples = playing or Playing()
    images, _ = split_images(file.recording)
    # A reset stands in for a readout that the file leaves out.
    if {image.is_excited for image in images if image.pulses} == {True}:
        reset_to = None
    played = play_recording(file.recording, tissue_of(model, {}), samples, reset_to)
    listed_ppm = file.declared.offsets_ppm
    if len(listed_ppm) != len(images):
        listed_ppm = np.full(len(images), np.nan)
    rad_s_per_ppm = units.ppm_to_rad_s(1.0, b0_t)
    offsets_rad_s = map(Image.offset_rad_s, images, listed_ppm * rad_s_per_ppm)
    offsets_ppm = np.array(list(offsets_rad_s)) / rad_s_per_ppm
    between = "carried over" if reset_to is None else f"reset to {reset_to:g}"
    method = f"one isochromat, read at each ADC and {between} between them"
    return Spectrum(offsets_ppm, played.mz, played.mxy, method)
