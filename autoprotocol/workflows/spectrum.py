"""The `simulate` command: the signals of one tissue, from files."""

import contextlib
import dataclasses
import os
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from autoprotocol.formats.folders import Output, staged
from autoprotocol.formats.pulseq.source import SequenceSource, parsed
from autoprotocol.formats.schedules import is_pulseq, read_schedule
from autoprotocol.formats.tables import OffsetUnit, TimeUnit
from autoprotocol.forward.model import Model
from autoprotocol.forward.signals import signals_and_mz
from autoprotocol.forward.tissue import tissue_of
from autoprotocol.runtime.cache import keeping_compiled_code
from autoprotocol.scenario.file import load_tissue
from autoprotocol.scenario.named_files import named_files
from autoprotocol.scenario.parsing import parse_yaml
from autoprotocol.scenario.pool_file import Playing
from autoprotocol.scenario.schema import Scenario
from autoprotocol.scenario.source import Source
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.block import Recovery
from autoprotocol.schedule.events import Listing
from autoprotocol.schedule.overlaps import check_times
from autoprotocol.schedule.protocol import Playback, Protocol, Segment
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.recording import (
    IrreducibleError,
    events_by_image,
    offsets_rad_s,
    split_images,
)
from autoprotocol.schedule.reduction import reduce
from autoprotocol.workflows.sources import given_schedule


class Spectrum(NamedTuple):
    """The simulated images of one tissue.

    Attributes:
        offset_ppm: Of each image's saturation.
        mz: Water's longitudinal magnetization, divided by its equilibrium.
        signal: The magnitude of its transverse magnetization at the ADC, on the same scale.
        method: How it was simulated, in words.
    """

    offset_ppm: Float[np.ndarray, " image"]
    mz: Float[np.ndarray, " image"]
    signal: Float[np.ndarray, " image"]
    method: str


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
    """Simulate a scenario's middle tissue, or a pulseq-cest pool file, with the numerical solver.

    Args:
        tissue: A scenario or a pool file.
        schedule: schedule.csv, a scanner table or any Pulseq file.
        output: A CSV file to write.
        time_unit: Of a table's TR and Tsat.
        offset_unit: Of a table's offsets.
        force: Whether to replace `output`.
    """
    scenario, playing = load_tissue(tissue)
    with jax.enable_x64(True):
        if is_pulseq(Path(schedule)):
            spectrum = _play_file(scenario, playing, Path(schedule))
        else:
            acquisition = scenario.acquisition
            table = read_schedule(
                schedule, time_unit=time_unit, offset_unit=offset_unit, acquisition=acquisition
            )
            spectrum = _play_schedule(scenario.model, acquisition.with_whole_pulses(table))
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
    acquisition = model.acquisition
    check_times(acquisition, schedule)
    signal, mz = np.asarray(signals_and_mz(acquisition, schedule, tissue_of(model, {})))[:, 0]
    method = "a dephased voxel, with Mz before each excitation"
    if acquisition.has_trains:
        method += " and whole pulses"
    return Spectrum(np.asarray(schedule.offset_ppm), mz, signal, method)


def _play_file(scenario: Scenario, playing: Playing | None, path: Path) -> Spectrum:
    """As `train` models it if the scenario states its readout or its pulses, or else as it is."""
    model = scenario.model
    acquisition = model.acquisition
    if scenario.readout.flip_deg or not acquisition.protocol.standard:
        given = given_schedule(scenario, path)
        return _play_schedule(given.scenario.model, given.schedule)
    source = SequenceSource(path)
    if playing is None:
        file = parsed(source, acquisition.b0_t)
        with contextlib.suppress(IrreducibleError):
            reduced = reduce(file.recording, acquisition.b0_t, file.declared, acquisition)
            if reduced.spoiled:
                saturation, readout = acquisition.protocol.standard
                readout = dataclasses.replace(
                    readout, delay_s=reduced.delay_s or saturation.margin_s
                )
                protocol = Protocol([Segment([saturation, readout, Recovery()])])
                timed = dataclasses.replace(
                    model, acquisition=acquisition._replace(protocol=protocol)
                )
                return _play_schedule(timed, reduced.schedule)
    return _play_one_isochromat(model, source, playing or Playing())


def _play_one_isochromat(model: Model, source: SequenceSource, playing: Playing) -> Spectrum:
    """The model of pulseq-cest and BMCTool: an ADC reads the magnetization and changes nothing."""
    scanner = model.acquisition.scanner
    file = parsed(source, scanner.b0_t)
    images, _ = split_images(file.recording)
    # A reset stands in for a readout that the file leaves out.
    is_excited = {image.is_excited for image in images if image.pulses} == {True}
    reset_to = None if is_excited else playing.reset_to
    identity = f"{source.checksum} at {scanner.b0_t} T"
    listing = Listing(events_by_image(file.recording), identity, playing.max_pulse_samples)
    playback = Playback(listing, ((0.0,) * len(images),) * len(Schedule._fields))
    segment = Segment([playback], isochromats=1, is_numerical=True)
    acquisition = Acquisition(scanner.b0_t, Protocol([segment]))
    recorded = signals_and_mz(acquisition, playback.schedule, tissue_of(model, {}), reset_to)
    signal, mz = np.asarray(recorded)[:, 0]
    rad_s_per_ppm = scanner.ppm_to_rad_s(1.0)
    offsets_ppm = offsets_rad_s(images, file.declared.offsets_ppm * rad_s_per_ppm) / rad_s_per_ppm
    between = "carried over" if reset_to is None else f"reset to {reset_to:g}"
    method = f"one isochromat, read at each ADC and {between} between them"
    return Spectrum(np.asarray(offsets_ppm), mz, signal, method)
