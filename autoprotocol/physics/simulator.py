"""Plays the segments of a protocol on a tissue, image after image, with either solver."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from autoprotocol.physics import affine
from autoprotocol.physics.coherent import Record, table_player
from autoprotocol.physics.excitation import LAYERS, exciter
from autoprotocol.physics.exponential import is_exponential
from autoprotocol.physics.numerical import Numerical
from autoprotocol.physics.order import (
    Coherent,
    Stage,
    UnplayableError,
    records,
    spoiled_stages,
    stages,
)
from autoprotocol.physics.partials import WORTH_STORING
from autoprotocol.physics.pools import Magnetization, Tissue, equilibrium
from autoprotocol.physics.pulse_table import pulse_table
from autoprotocol.physics.solver import Solver, Step
from autoprotocol.runtime.compiler import as_one_kernel
from autoprotocol.schedule import events as e

type Image = Callable[[Magnetization, Array], tuple[Magnetization, Array]]
"""From the state before the image of this index to the state after it, and its signal."""

type _Maker = Callable[[Callable[[Any], Any]], Callable[[Magnetization], Any]]
"""From what picks one image's value out of a field, to that image's step."""

_listing_table = functools.lru_cache(maxsize=16)(
    lambda listing, is_open, ppm_rad_s: pulse_table(
        listing.images, is_open, ppm_rad_s, listing.max_steps
    )
)


class Scan(NamedTuple):
    """One segment's events, and how they are simulated."""

    events: e.Events
    images: int
    steady: bool = False
    """Whether each image is in the steady state of its own repetition."""
    records_mz: bool = False
    """Also record water's Mz before the excitation, in the middle of a slice."""
    isochromats: int = e.ISOCHROMATS
    is_numerical: bool = False
    """Whether to use the numerical solver, whichever is asked for."""
    reset_to: float | None = None
    """If given, each image starts with this fraction of the equilibrium magnetization."""

    @property
    def is_sliced(self) -> bool:
        return any(isinstance(x, e.Excitation) and x.reach == "slice" for x in self.events)

    @property
    def is_open(self) -> bool:
        """Whether transverse magnetization passes from one image to the next."""
        return any(isinstance(stage, Coherent) and stage.is_open for stage in stages(self.events))


def play(
    player: Callable[[Scan, slice], Image],
    tissue: Tissue,
    scans: Sequence[Scan],
    store_exponentials: bool = False,
) -> Float[Array, "image ... voxel"]:
    """Play segments one after another from equilibrium, each in one compiled loop.

    Args:
        player: From a segment and its rows among all images, to what plays one of its images.
        tissue: The voxels.
        scans: The segments.
        store_exponentials: Reverse mode plays each image again from its starting state. Storing
            its exponentials pays if most images have them.

    Returns:
        What each image records.
    """
    if len(scans) > 1 and any(scan.is_open for scan in scans):
        raise UnplayableError("each of several segments must end with a Spoiler after its pulses.")
    if len({scan.is_sliced for scan in scans}) > 1:
        raise UnplayableError("either every segment reads a slice, or none does.")
    state = equilibrium(tissue)
    if scans[0].is_sliced:
        state = jax.tree.map(lambda z: jnp.broadcast_to(z, (LAYERS, *z.shape)), state)
    if scans[0].is_open:
        zeros = (jnp.zeros(tissue.shape),) * len(tissue.liquids)
        state = state._replace(x=zeros, y=zeros)
    results: list[Array] = []
    for scan in scans:
        policy = is_exponential if store_exponentials or scan.is_numerical else None
        if any(isinstance(event, e.Train | e.Listed) for event in scan.events):
            policy = jax.checkpoint_policies.save_only_these_names(WORTH_STORING)
        first = sum(map(len, results))
        image = player(scan, slice(first, first + scan.images))
        image = jax.checkpoint(image, prevent_cse=False, policy=policy)
        state, recorded = jax.lax.scan(image, state, jnp.arange(scan.images))
        results.append(recorded)
    return jnp.concatenate(results)


def image_player(solver_type: type[Solver], tissue: Tissue, scan: Scan) -> Image:
    """What plays one image of a segment. Whatever all its images share is solved here, once."""
    solver = (Numerical if scan.is_numerical else solver_type)(tissue)
    parts = stages(e.map_arrays(jnp.asarray, scan.events))
    coherent = [stage for stage in parts if isinstance(stage, Coherent)]
    if (scan.steady or scan.is_sliced) and any(map(records, coherent)):
        raise UnplayableError("a steady state or a slice needs the Adc of a Readout block.")
    makers = [_maker(solver, tissue, stage, scan) for stage in parts]

    def image(state: Magnetization, index: Array) -> tuple[Magnetization, Array]:
        steps = [make(operator.itemgetter(index)) for make in makers]
        if scan.reset_to is not None:
            state = jax.tree.map(jnp.zeros_like, state)
            state = state._replace(z=tuple(z + scan.reset_to for z in state.z))

        def once_through(state: Magnetization) -> tuple[Magnetization, Record]:
            for stage, step in zip(parts, steps):
                if isinstance(stage, e.Excitation):
                    mz = state.z[0]
                elif isinstance(stage, e.Adc):
                    record = Record(state.y[0], mz)
                if isinstance(stage, Coherent) and records(stage):
                    state, record = step(state)
                else:
                    state = step(state)
            return state, record

        def signal_only(state: Magnetization) -> tuple[Magnetization, Array]:
            end, record = once_through(state)
            return end, record.signal

        if scan.steady:
            state, signal = affine.in_steady_state(signal_only, state)
            mz = once_through(state)[1].mz if scan.records_mz else signal
        else:
            state, (signal, mz) = once_through(state)
        if scan.is_sliced:
            signal = sum(signal[1:], signal[0])
            mz = mz[0]
        return state, jnp.stack([signal, mz]) if scan.records_mz else signal

    is_elementwise = solver.elementwise and all(map(e.is_shared, coherent))
    return as_one_kernel(image) if is_elementwise and not any(map(records, coherent)) else image


def _maker(solver: Solver, tissue: Tissue, stage: Stage, scan: Scan) -> _Maker:
    step_for: Callable[[Any], Any]
    match stage:
        case e.Repeat(body, times):
            parts = [_maker(solver, tissue, part, scan) for part in spoiled_stages(body)]
            return lambda pick: _repeat([part(pick) for part in parts], times, tissue)
        case e.Excitation():
            step_for = exciter(tissue, stage)
        case e.Train():
            step_for = solver.train(stage)
        case Coherent():
            step_for = _coherent(tissue, stage, scan.isochromats)
        case _:
            step_for = functools.partial(_step, solver, tissue)

    def make(pick: Callable[[Any], Any]) -> Step:
        step = step_for(e.map_arrays(pick, stage))
        if scan.is_sliced and isinstance(stage, e.Rf | e.Train | e.Delay | Coherent):
            step = jax.vmap(step)  # what is not selective acts on every layer alike
        return _keeping_signal(step) if isinstance(stage, e.Delay | e.Refocusing) else step

    if not e.is_shared(stage):
        return make
    shared = make(lambda field: field)
    return lambda _: shared


def _coherent(tissue: Tissue, stage: Coherent, isochromats: int) -> Callable[[Coherent], Any]:
    """From one image's run to its step, which also returns a record if the run holds the ADC."""
    if isinstance(listed := stage.events[0], e.Listed):
        table = _listing_table(listed.listing, stage.is_open, tissue.ppm_rad_s)
        of_image = table_player(tissue, table, isochromats)

    def step_for(run: Coherent) -> Any:
        events: Any = run.events  # one `Listed`, or else only elementary events
        if isinstance(listed, e.Listed):
            played = of_image(events[0].image)
        else:
            table = pulse_table([events], stage.is_open, tissue.ppm_rad_s, None)
            played = table_player(tissue, table, isochromats)(0)
        if records(stage):
            return played
        if not e.is_shared(stage):
            return lambda state: played(Magnetization(state.z))[0]
        change = affine.change_of(lambda state: played(state)[0], equilibrium(tissue))
        return affine.step_of(change + affine.identity(change))

    return step_for


def _step(solver: Solver, tissue: Tissue, event: e.Event) -> Step:
    match event:
        case e.Rf(amplitude, offset, duration):
            return solver.saturate(
                *map(jnp.asarray, (tissue.b1_scale * amplitude, offset, duration))
            )
        case e.Delay(duration):
            return solver.relax(jnp.asarray(duration))
        case e.Refocusing(pulse):
            return exciter(tissue, pulse)(pulse)
        case e.Spoiler():
            return lambda state: Magnetization(state.z)
    return lambda state: state


def _keeping_signal(step: Step) -> Step:
    """What the signal loses on its way to the echo, the fully relaxed image loses too."""
    return lambda state: step(Magnetization(state.z))._replace(y=state.y)


def _repeat(steps: list[Step], times: int, tissue: Tissue) -> Step:
    def body(state: Magnetization) -> Magnetization:
        for step in steps:
            state = step(state)
        return state

    change = affine.change_of(body, equilibrium(tissue))
    return affine.step_of(affine.repeated(change, affine.identity(change), times, times))
