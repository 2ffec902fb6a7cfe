"""How `list` grows with the matrix."""

import sys
from pathlib import Path

from measure import Row, medians, run, seconds, tensor_core, timed


def matrix(project: Path, count: int) -> tuple[str, ...]:
    """Ten real variants, multiplied by axes of ten values each. Returns the command that lists them."""
    axes = "abc"[: len(str(count)) - 2]
    text = '[core]\ncrate = "tensor-core"\n[matrix]\nbackend = ["cpu", "mkl", "gpu", "gpu-mkl"]\n'
    text += 'cuda = ["10.0", "10.1", "12.9", "13.0"]\ncudnn = ["7", "9"]\n'
    text += "".join(f"axis-{axis} = {[f'{axis}{value}' for value in range(10)]}\n" for axis in axes)
    for axis in axes:
        text += "".join(f'[variants.axis-{axis}.{axis}{it}]\nrustflags = ["--cfg={axis}{it}"]\n' for it in range(10))
    (project / f"{count}.toml").write_text(text)
    command = ("xtask-dist", "list", "--matrix", f"{count}.toml")
    if len(run(project, *command).splitlines()) != count + 1:
        sys.exit(f"error: the matrix does not have {count} variants")
    return command


def scale(work: Path) -> list[Row]:
    project = tensor_core(work)
    few, many = matrix(project, 1000), matrix(project, 10000)
    times = medians(11, {"1,000": lambda: timed(project, *few), "10,000": lambda: timed(project, *many)})
    ratio = times["10,000"] / times["1,000"]
    beside, met = f"of 1,000: {seconds(times['1,000'])}", ratio <= 12 and times["10,000"] < 1
    goal = "at most 12 times, under 1 s"
    return [Row("`list` of 10,000 variants", seconds(times["10,000"]), beside, f"{ratio:.1f} times", goal, met)]
