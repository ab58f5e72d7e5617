"""Another group's simulator plays our files."""

import numpy as np
import pypulseq
import pytest
from numpy.testing import assert_allclose

import autoprotocol
from autoprotocol.formats.schedules import write_schedule
from autoprotocol.schedule.events import Acquisition
from tests import examples

POOLS = """\
water_pool: {f: 1.0, t1: 1.5, t2: 0.1}
cest_pool: {amide: {f: 0.004, t1: 1.0, t2: 0.04, k: 200, dw: 3.5}}
b0: 3
gamma: 267.5154
b0_inhom: 0.0
rel_b1: 1
verbose: False
reset_init_mag: False
scale: 1
max_pulse_samples: 300
"""


def with_an_adc_before_each_excitation(path, probed):
    """Both simulators report Mz at an ADC, and give one of a single sample no time."""
    source, target = pypulseq.Sequence(), pypulseq.Sequence()
    source.read(str(path), detect_rf_use=True)
    target.set_definition("offsets_ppm", source.definitions["offsets_ppm"])
    for block in map(source.get_block, source.block_events):
        if block.rf and block.rf.freq_offset == 0:
            target.add_block(pypulseq.make_adc(1, duration=1e-3))
        target.add_block(pypulseq.make_delay(block.block_duration) if block.adc else block)
    target.write(str(probed))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["pulseq", "pulseq-1.4.1", "pulseq-1.3.1"])
def test_bmctool_gets_our_mz_before_each_excitation(tmp_path, kind):
    pytest.importorskip("bmctool", reason="install the `peers` extra to compare with BMCTool")
    from bmctool.parameters.Parameters import Parameters
    from bmctool.simulation.BMCSim import BMCSim

    schedule = examples.schedule(
        [2, 0, 1, 3], [0.3, 0.5, 0.2, 0.1], [3.5, 0, -1, 2], [60, 20, 90, 30], 0.7
    )
    pools, probed = tmp_path / "pools.yaml", tmp_path / "probed.seq"
    pools.write_text(POOLS)
    write_schedule(tmp_path / "a.seq", schedule, Acquisition(3, 0.008), kind)
    with_an_adc_before_each_excitation(tmp_path / "a.seq", probed)

    theirs = BMCSim(Parameters.from_yaml(pools), probed, verbose=False)
    theirs.run()
    mz = np.ravel(theirs.get_zspec()[1])
    # BMCTool skips the dead time and ringdown of each pulse, 0.26 ms an image.
    assert_allclose(mz, autoprotocol.simulate_file(pools, probed).mz, atol=3e-4)
    write_schedule(tmp_path / "a.csv", schedule, Acquisition(3, 0.008), "csv")
    assert_allclose(mz[:2], autoprotocol.simulate_file(pools, tmp_path / "a.csv").mz[:2], atol=3e-3)
