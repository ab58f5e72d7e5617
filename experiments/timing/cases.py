"""What is timed. Each case is a command line, or the Python that follows `SETUP`."""

SETUP = """\
scenario = autoprotocol.load_scenario("{0}.yaml")
schedule = autoprotocol.read_schedule("{0}.csv")
voxels = {1}
"""
_SIMULATE = "autoprotocol.simulate(scenario, {}, values, {!r})"
_GRADIENT = f"jax.jit(jax.grad(lambda s, values: {_SIMULATE.format('s', 'numerical')}.mean()))"
_VALUES = "values = autoprotocol.draw_tissues(scenario, voxels)"
_MAP = "reconstruct {0}-run {0}.nii -o out --force"

COMMANDS = {
    "init": "init larginine -o out.yaml --force",
    "schema": "schema --force",
    "check": "check {0}.yaml",
    "optimize": "optimize {0}.yaml --effort 0.1 -o out --force",
    "train": "train {0}.yaml --schedule {0}.csv --effort 0.1 -o {0}-run --force",
    "compare": "compare {0}.yaml {0}.csv {0}-other.csv --effort 0.1 -o out --force",
    "sweep": "sweep {0}.yaml --points 2 --effort 0.02 -o out --force",
    "landscape": "landscape {0}.yaml --size 3 --effort 0.1 -o out --force",
    "export": "export {0}-run --format pulseq-1.3.1 -o out.seq --force",
    "simulate": "simulate {0}.yaml {0}-run/schedule.seq -o out.csv --force",
    "reconstruct": "reconstruct {0}-run {0}.nii -o {0}-maps --force",
    "synthesize": "synthesize {0}-run {0}-maps -o out --force",
    "denoise": "denoise {0}.nii -o out.nii --force",
    "train-denoiser": "train-denoiser {0}-run --effort 0.02 -o out.safetensors --force",
    "dce": "dce {0}.npz --effort 0.1 -o out --force",
}
FUNCTION_OF = {
    "simulate": "simulate_file",
    "dce": "map_dce",
    "train-denoiser": "train_denoiser",
    "schema": "write_schema",
}
"""The function behind a command, where its name differs."""

FUNCTIONS = {
    "list_templates": "call = autoprotocol.list_templates",
    "load_scenario": "call = lambda: autoprotocol.load_scenario('{0}.yaml')",
    "read_schedule": "call = lambda: autoprotocol.read_schedule('{0}-run/schedule.seq')",
    "read_segment": (
        "scanner = autoprotocol.load_scenario('{0}.yaml').acquisition.scanner; "
        "call = lambda: autoprotocol.read_segment('{0}-run/schedule.seq', scanner)"
    ),
    "load_run": "call = lambda: autoprotocol.load_run('{0}-run')",
    "compiler_options": "call = autoprotocol.compiler_options",
    "design_space": "call = lambda: autoprotocol.design_space(scenario, None)",
    "train_network": "call = lambda: autoprotocol.train_network(scenario, schedule, effort=0.1)",
    "estimate": (
        f"{_VALUES}; signals = {_SIMULATE.format('schedule', 'auto')}; "
        "network = autoprotocol.load_run('{0}-run').network; "
        "call = lambda: autoprotocol.estimate(scenario, schedule, signals, network=network)"
    ),
    "draw_tissues": "call = lambda: autoprotocol.draw_tissues(scenario, voxels)",
    "simulate": f"{_VALUES}; call = lambda: {_SIMULATE.format('schedule', 'auto')}",
}
VOXELS = {"small": 200, "large": 200_000}

_NUMERICAL = f"{_VALUES}; call = lambda: {_SIMULATE.format('schedule', 'numerical')}"
_ANALYTICAL = f"{_VALUES}; call = lambda: {_SIMULATE.format('schedule', 'analytical')}"
_SLOPE = f"import jax; {_VALUES}; slope = {_GRADIENT}; call = lambda: slope(schedule, values)"
_PAIRS = {
    "images": (("usual", 1000), ("images", 1000)),
    "pools": (("usual", 200), ("pools", 200)),
    "pulses": (("train", 1000), ("pulses", 1000)),
    "voxels": (("usual", 20_000), ("usual", 200_000)),
}
GROWTH = {
    f"{job}, {what}": [SETUP.format(*x) + code for x in pair]
    for job, code in (("numerical", _NUMERICAL), ("gradient", _SLOPE), ("analytical", _ANALYTICAL))
    for what, pair in _PAIRS.items()
}
"""The usual size and ten times that, in Python."""

_DICTIONARY = _MAP.format("small") + " --method dictionary --entries "
GROWTH_OF_COMMANDS = {
    **{
        f"optimize, {what}": [
            COMMANDS["optimize"].format(x).replace("0.1", "0.02") for x, _ in pair
        ]
        for what, pair in _PAIRS.items()
        if what in ("images", "pulses")
    },
    "reconstruct, voxels": [
        f"reconstruct usual-run {x}.nii -o out --force" for x in ("usual", "voxels")
    ],
    "reconstruct, entries": [_DICTIONARY + "200000", _DICTIONARY + "2000000"],
}
