"""The sequence diagram: the whole scan, and the pulses of one image of each segment."""

import itertools

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from autoprotocol.report.segments import segment_names
from autoprotocol.report.style import ACCENT, INK, panels, png
from autoprotocol.schedule import events as e
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.timeline import Play, envelopes, plays
from autoprotocol.units import GAMMA_RAD_S_PER_UT

_LONG_PAUSE = 5
"""A pause is drawn shorter if it is this many times as long as the rest of its image."""


def sequence_figure(schedule: Schedule, acquisition: Acquisition) -> str:
    """Draw the diagram, and return it as a PNG in base 64."""
    played = list(plays(schedule, acquisition))
    parts = acquisition.protocol.split(schedule.images)
    names = segment_names(acquisition) if len(parts) > 1 else [""]
    # Repetitions of an image until it is steady are drawn as one bar.
    groups = [[play] for play in played]
    if acquisition.settle_s:
        groups = [list(group) for _, group in itertools.groupby(played, lambda x: x.image)]
    with panels(2 + len(parts), 1, 9, 1.5) as (figure, axes):
        above, below, *details = (row[0] for row in axes)
        colours = _draw_saturation(above, groups, schedule, acquisition)
        figure.colorbar(colours, ax=[above, below], label="Saturation offset (ppm)", pad=0.02)
        last = [group[-1] for group in groups]
        flips_deg = [schedule.flip_deg[play.image] for play in last]
        below.stem(list(map(_readout_s, last)), flips_deg, markerfmt=".", basefmt=" ")
        above.set(ylabel="Saturation (µT)", xticklabels=[])
        below.set(ylabel="Excitation (°)", xlabel="Time (s)")
        scan_s = float(acquisition.time_s(schedule))
        for ax in (above, below):
            ax.set(xlim=(-0.01 * scan_s, 1.01 * scan_s), ylim=(0, None))
        for ax, name, (_, rows) in zip(details, names, parts):
            members = [play for play in played if rows.start <= play.image < rows.stop]
            _mark_segment(above, below, members[0].start_s, name)
            _draw_play(ax, max(members, key=lambda x: _strength(x, schedule)), name)
        details[0].legend(loc="center left", bbox_to_anchor=(1.01, 0.5))
        figure.align_ylabels()
        return png(figure)


def _draw_saturation(
    ax: Axes, groups: list[list[Play]], schedule: Schedule, acquisition: Acquisition
) -> ScalarMappable:
    """A bar for each saturation, and a tick along the top for each other preparation's pulse."""
    offsets_ppm = np.asarray(schedule.offset_ppm)
    # Far offsets, such as an M0 image's, would leave all the others one colour.
    sizes_ppm = np.abs(offsets_ppm[schedule.is_saturated])
    near_ppm = sizes_ppm[sizes_ppm < 100] if (sizes_ppm < 100).any() else sizes_ppm
    reach_ppm = max(float(near_ppm.max(initial=0)), 1)
    colours = ScalarMappable(Normalize(-reach_ppm, reach_ppm), "coolwarm")
    lead_s = np.zeros(schedule.images)
    for _, layout, rows in acquisition.layouts(schedule):
        lead_s[rows] = layout.lead_s
    bars = []
    others_s = []
    for first, last in ((group[0], group[-1]) for group in groups):
        image = first.image
        tsat_s = float(schedule.tsat_s[image])
        start_s = _file_lead_s(first, schedule) if first.segment.playback else lead_s[image]
        is_bar = bool(schedule.is_saturated[image])
        if is_bar:
            bars.append((image, first.start_s + start_s, last.start_s - first.start_s + tsat_s))
        if not first.segment.is_standard:
            others_s += [
                last.start_s + time_s
                for time_s, event in last.events
                if isinstance(event, e.Rf) and not (is_bar and -5e-3 < time_s - start_s < tsat_s)
            ]
    for images, starts_s, lengths_s in [np.transpose(bars)] if bars else ():
        b1_ut = schedule.b1_ut[images.astype(int)]
        colour = colours.to_rgba(offsets_ppm[images.astype(int)])
        ax.bar(starts_s, b1_ut, lengths_s, align="edge", color=colour, edgecolor="0.3", lw=0.5)
        # A bar of milliseconds is all edge, so a dot shows its offset.
        is_thin = lengths_s < 0.004 * float(acquisition.time_s(schedule))
        ax.scatter(
            starts_s[is_thin], b1_ut[is_thin], 20, colour[is_thin], ec="0.3", lw=0.5, zorder=3
        )
    if others_s:
        ax.margins(y=0.2)
        heights = np.full(len(others_s), 0.95)
        ax.plot(others_s, heights, "|", color=INK, ms=5, transform=ax.get_xaxis_transform())
    return colours


def _file_lead_s(play: Play, schedule: Schedule) -> float:
    """When the train that a file's row describes starts."""
    amplitude_rad_s = schedule.b1_ut[play.image] * GAMMA_RAD_S_PER_UT
    pulses = [(time_s, x) for time_s, x in play.events if isinstance(x, e.Rf)]
    alike = (t for t, x in pulses if np.isclose(x.amplitude_rad_s, amplitude_rad_s, rtol=1e-4))
    return next(alike, 0.0)


def _readout_s(play: Play) -> float:
    kinds = e.Excitation | e.Adc
    return play.start_s + next((t for t, event in play.events if isinstance(event, kinds)), 0.0)


def _strength(play: Play, schedule: Schedule) -> tuple[float, int]:
    """The image with the strongest saturation is drawn, or else the one with most events."""
    return float(schedule.b1_ut[play.image] * (schedule.tsat_s[play.image] > 0)), len(play.events)


def _mark_segment(above: Axes, below: Axes, start_s: float, name: str) -> None:
    if not name:
        return
    for ax in (above, below) if start_s else ():
        ax.axvline(start_s, color="0.5", linewidth=0.8, linestyle=":")
    at = above.get_xaxis_transform()
    above.text(start_s, 1.03, name, transform=at, size=8, color="0.3")


def _draw_play(ax: Axes, play: Play, name: str) -> None:
    pulses = list(envelopes(play)) or [(np.zeros(2), np.zeros(1))]
    marks_s = [time_s for time_s, event in play.events if isinstance(event, e.Spoiler | e.Adc)]
    spans_s = sorted([*((x[0], x[-1]) for x, _ in pulses), *zip(marks_s, marks_s)])
    times_s = np.concatenate([np.repeat(edges_s, 2) for edges_s, _ in pulses])
    b1_ut = np.concatenate([np.pad(np.repeat(sizes, 2), 1) for _, sizes in pulses])
    true_s, drawn_s = _without_long_pauses(spans_s)
    ax.fill_between(np.interp(times_s, true_s, drawn_s), b1_ut, color=INK, lw=0.6, label="RF")
    for kind, marker, colour, label in (
        (e.Spoiler, "x", "0.3", "Spoiler"),
        (e.Adc, "^", ACCENT, "ADC"),
    ):
        at_s = [time_s for time_s, event in play.events if isinstance(event, kind)]
        at_s = np.interp(at_s, true_s, drawn_s).tolist()
        ax.plot(at_s, np.zeros(len(at_s)), marker, color=colour, ms=4, label=label, clip_on=False)
    if len(true_s) > 2:
        for start_s, end_s in drawn_s[1:-1].reshape(-1, 2):
            ax.axvspan(start_s, end_s, color="0.92", linewidth=0, zorder=0)
        ax.set_xticks(drawn_s, [f"{time_s:.3f}" for time_s in true_s])
    of_segment = f" of {name}" if name else ""
    shortened = "; grey pauses are shortened" if len(true_s) > 2 else ""
    ax.set_xlabel(f"Time within image {play.image + 1}{of_segment} (s){shortened}")
    ax.set(ylabel="|B1| (µT)", ylim=(0, None))


def _without_long_pauses(spans_s: list[tuple[float, float]]) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a map from an image's time to the axis, which shortens up to three pauses."""
    starts_s, ends_s = np.transpose(spans_s)
    ends_s = np.maximum.accumulate(ends_s)
    pauses_s = starts_s[1:] - ends_s[:-1]
    total_s = ends_s[-1] - starts_s[0]
    cuts: list[int] = []
    kept_s = total_s
    for count in range(1, min(len(pauses_s), 3) + 1):
        longest = np.argsort(pauses_s)[-count:]
        rest_s = total_s - pauses_s[longest].sum()
        if pauses_s[longest].min() > _LONG_PAUSE * rest_s > 0:
            cuts = sorted(longest)
            kept_s = rest_s
    corners_s = [time_s for cut in cuts for time_s in (ends_s[cut], starts_s[cut + 1])]
    true_s = np.array([starts_s[0], *corners_s, ends_s[-1]])
    steps_s = np.diff(true_s)
    steps_s[1::2] = 0.2 * kept_s
    return true_s, true_s[0] + np.append(0, steps_s.cumsum())
