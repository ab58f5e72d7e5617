"""What `srun` tells each of its tasks, through the environment."""

import os
import re

_FIRST_PORT = 61_440
_PORTS = 4096


def task_count() -> int:
    """The number of tasks of the `srun` that started this process; 1 in a script or terminal."""
    return 1 if "SLURM_PTY_PORT" in os.environ else int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def task_rank() -> int:
    """This task's number, from 0."""
    return int(os.environ["SLURM_PROCID"])


def coordinator() -> str:
    """HOST:PORT of task 0: the step's first node, and a port that depends on the job and step."""
    # In "node[03-06,09],other", the first host is node03.
    hosts = re.sub(r"\[(\w+)[^]]*]", r"\1", os.environ["SLURM_STEP_NODELIST"])
    number = int(os.environ["SLURM_JOB_ID"]) + 64 * int(os.environ.get("SLURM_STEP_ID", 0))
    return f"{hosts.partition(',')[0]}:{_FIRST_PORT + number % _PORTS}"


def keep_own_gpu() -> None:
    """Where a node's tasks all see its GPUs, leave each task one. Call it before JAX starts."""
    gpus = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    if len(gpus) > 1:
        index = int(os.environ.get("SLURM_LOCALID", 0)) % len(gpus)
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[index]
