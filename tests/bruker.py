"""A ParaVision scan folder, written from the format's description."""

import numpy as np


def parameters(path, values):
    lines = [
        "##TITLE=Parameter List, ParaVision 6.0.1",
        "##JCAMPDX=4.24",
        "##DATATYPE=Parameter Values",
    ]
    for key, value in values.items():
        if isinstance(value, str | int):
            lines.append(f"##${key}={value}")
        else:
            shape = ", ".join(map(str, np.shape(value)))
            lines += [f"##${key}=( {shape} )", " ".join(map(str, np.ravel(value)))]
    path.write_text("\n".join([*lines, "##END=", ""]))


def write_scan(folder, images, method, transposed=False):
    """Images are (x, y, slice, image). Each frame fills 16 bits with its own slope."""
    width, height, slices, count = images.shape
    frames = images.reshape(width, height, -1, order="F")
    slopes = frames.max(axis=(0, 1)) / 32767
    stored = np.round(frames / slopes).astype("<i2")
    place = folder / "pdata" / "1"
    place.mkdir(parents=True)
    (place / "2dseq").write_bytes((stored.swapaxes(0, 1) if transposed else stored).tobytes("F"))
    parameters(folder / "method", method)
    visu = {
        "VisuVersion": 3,
        "VisuCreatorVersion": "( 65 )\n<6.0.1>",
        "VisuCoreFrameCount": slices * count,
        "VisuCoreDim": 2,
        "VisuCoreSize": [width, height],
        "VisuCoreDimDesc": ["spatial", "spatial"],
        "VisuCoreExtent": [0.25 * width, 0.5 * height],
        "VisuCoreFrameThickness": [1],
        "VisuCoreUnits": "( 2, 65 )\n<mm> <mm>",
        "VisuCoreOrientation": [np.eye(3).ravel()] * slices,
        "VisuCorePosition": [[-3, -5, 1.5 * index] for index in range(slices)],
        "VisuCoreTransposition": [int(transposed)] * (slices * count),
        "VisuCoreDataOffs": 0 * slopes,
        "VisuCoreDataSlope": slopes,
        "VisuCoreFrameType": ["MAGNITUDE_IMAGE"],
        "VisuCoreWordType": "_16BIT_SGN_INT",
        "VisuCoreByteOrder": "littleEndian",
    }
    groups = [f"({slices}, <FG_SLICE>, <>, 0, 2)"] * (slices > 1) + [
        f"({count}, <FG_CYCLE>, <>, 0, 0)"
    ]
    parameters(
        place / "visu_pars", visu | {"VisuFGOrderDescDim": len(groups), "VisuFGOrderDesc": groups}
    )
