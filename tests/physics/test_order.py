import numpy as np
import pytest

import autoprotocol
from autoprotocol.forward.tissue import tissue_of
from autoprotocol.physics.numerical import Numerical
from autoprotocol.physics.order import UnplayableError
from autoprotocol.physics.simulator import Scan, image_player, play
from autoprotocol.schedule.events import Adc, Delay, Excitation, Refocusing, Repeat, Rf, Spoiler
from autoprotocol.schedule.shapes import BLOCK
from tests import examples

WAVE = Rf(np.array([100.0]), 0.0, 0.01)
TIP = Excitation(np.pi / 3, 1e-3, BLOCK, "water")
READOUT = (TIP, Adc(), Spoiler())


def played(*events, records_mz=False):
    tissue = tissue_of(examples.scenario().model, {})
    scan = Scan(events, 1, records_mz=records_mz)
    return float(play(lambda *_: image_player(Numerical, tissue, scan), tissue, [scan]).ravel()[-1])


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ((WAVE, *READOUT), "no Spoiler separates these events: Rf, Excitation"),
        ((*READOUT, *READOUT), "exactly one Adc, and these events have 2"),
        ((Refocusing(TIP), *READOUT), "Refocusing needs an Excitation"),
        ((TIP, Adc()), "the last pulse needs a Spoiler"),
        ((Repeat((TIP, Delay(0.01)), 3), *READOUT), "the last pulse of a Repeat needs a Spoiler"),
        ((Repeat(READOUT, 3),), "cannot hold the Adc"),
        ((("gradient",), *READOUT), "no event that the simulator knows"),
    ],
)
def test_an_order_that_would_be_played_wrongly_raises(events, message):
    with pytest.raises(UnplayableError, match=message):
        played(*events)


def test_mz_is_that_before_the_recorded_excitation_and_not_the_last():
    assert played(*READOUT, TIP, Spoiler(), records_mz=True) == pytest.approx(1)
    assert played(TIP, Spoiler(), *READOUT, records_mz=True) == pytest.approx(0.5)


@pytest.mark.parametrize("times", [{"trec_s": [1, 0.005]}, {"tsat_s": [1, -0.5]}])
def test_a_schedule_whose_time_would_run_backwards_is_refused(times):
    with pytest.raises(autoprotocol.InputError, match=f"image 2 has a {next(iter(times))} of"):
        autoprotocol.simulate(examples.scenario(), examples.schedule(**times))
