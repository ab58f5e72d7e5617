"""What each kind of scanner file cannot carry."""

from dataclasses import replace

from autoprotocol.schedule.acquisition import Acquisition
from autoprotocol.schedule.readout import vendor_length_s

ONE_FLIP = (
    "a hybrid file calls the vendor's readout, which has one flip angle for all images. Optimize "
    "with `target: pulseq-hybrid` and one value or a range for flip_deg; or use `target: pulseq` "
    "with `readout: {kind: epi}`, which plays each image's own."
)


def unplayable_sequence(target: str, acquisition: Acquisition) -> tuple[str, str] | None:
    """The reason and the remedy, if the pulses or the readout cannot travel to this target."""
    if target == "bruker" and not acquisition.protocol.standard:
        return (
            "a Bruker table holds only one saturation and one readout for all images",
            "Use Pulseq for segments, blocks and sequence files.",
        )
    if target == "bruker" and acquisition.has_trains:
        return (
            "a Bruker table holds no pulse train",
            "Use Pulseq, or set saturation.pulse to cw or spin-lock-cw.",
        )
    if target != "pulseq" and acquisition.settle_s:
        return (
            "only a complete Pulseq file can repeat each image until it is steady",
            "Use that, or remove readout.steady_state.",
        )
    readouts = [segment.readout for segment in acquisition.protocol.segments if segment.readout]
    hardware = acquisition.hardware
    vendors = {replace(x, delay_s=0, vendor_s=vendor_length_s(x, hardware)) for x in readouts}
    if target == "pulseq-hybrid" and len(vendors) > 1:
        return (
            "a hybrid file calls one vendor's readout for all images, and the segments' differ",
            "Give them one readout, with the duration_s that any of their files declares.",
        )
    if len({readout.epi for readout in readouts}) > 1:
        return (
            "a Pulseq file describes one EPI slice for all images, and the segments' differ",
            "Give them one readout.",
        )
    return None
