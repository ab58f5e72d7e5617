"""The sequence diagram: the whole scan, and the pulses of its strongest image."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from autoprotocol.report.style import ACCENT, INK, panels, png
from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.events import Adc, Spoiler
from autoprotocol.schedule.record import Schedule
from autoprotocol.schedule.timeline import Play, envelopes, plays


def sequence_figure(schedule: Schedule, acquisition: Acquisition) -> str:
    played = list(plays(schedule, acquisition))
    starts_s, images = np.array([p.start_s for p in played]), [p.image for p in played]
    rows = Schedule(*(np.asarray(field)[images] for field in schedule))
    with panels(3, 1, 9, 1.5) as (figure, ((above,), (below,), (detail,))):
        reach = max(float(np.abs(rows.offset_ppm[rows.b1_ut > 0]).max(initial=0)), 1)
        colours = ScalarMappable(Normalize(-reach, reach), "coolwarm")
        # Repetitions of an image are drawn as one bar.
        first = np.flatnonzero(np.diff(images, prepend=-1) | (not acquisition.settle_s))
        last = np.append(first[1:], len(images)) - 1
        above.bar(
            starts_s[first],
            rows.b1_ut[first],
            starts_s[last] - starts_s[first] + rows.tsat_s[first],
            align="edge",
            color=colours.to_rgba(np.asarray(rows.offset_ppm[first])),
            edgecolor="0.3",
            linewidth=0.5,
        )
        figure.colorbar(colours, ax=[above, below], label="Saturation offset (ppm)", pad=0.02)
        read_s = starts_s + rows.tsat_s + acquisition.protocol.segments[0].readout.delay_s
        below.stem(read_s[last], rows.flip_deg[last], markerfmt=".", basefmt=" ")
        above.set(ylabel="Saturation (µT)", xticklabels=[])
        below.set(ylabel="Excitation (°)", xlabel="Time (s)")
        for ax in (above, below):
            ax.set(xlim=(0, float(acquisition.time_s(schedule))), ylim=(0, None))
        _draw_play(detail, played[int(np.argmax(rows.b1_ut * (rows.tsat_s > 0)))], acquisition)
        figure.align_ylabels()
        return png(figure)


def _draw_play(ax: Axes, play: Play, acquisition: Acquisition) -> None:
    pulses = list(envelopes(play))
    times_s = np.concatenate([np.repeat(edges_s, 2) for edges_s, _ in pulses])
    b1_ut = np.concatenate([np.pad(np.repeat(sizes, 2), 1) for _, sizes in pulses])
    ax.fill_between(times_s, b1_ut, color=INK, linewidth=0.6, label="RF")
    for kind, marker, colour, label in (
        (Spoiler, "x", "0.3", "Spoiler"),
        (Adc, "^", ACCENT, "ADC"),
    ):
        at_s = [time_s for time_s, event in play.events if isinstance(event, kind)]
        ax.plot(at_s, np.zeros(len(at_s)), marker, color=colour, ms=4, label=label, clip_on=False)
    ax.set(ylabel="|B1| (µT)", xlabel=f"Time within image {play.image + 1} (s)", ylim=(0, None))
    ax.legend(loc="center left", bbox_to_anchor=(1.01, 0.5))
