"""Raw data and its files, coil sensitivities, and the encoding from images to k-space."""

from autoprotocol.kspace.encoding import Encoding
from autoprotocol.kspace.raw import Raw, read_npz

__all__ = ["Encoding", "Raw", "read_npz"]
