"""check torch, the compiler, devices and threads, and say what is wrong"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator

import numpy as np
import torch

from .. import SGD, _build, fit, get_num_threads, perceptron
from ..errors import FTorchError

Finding = tuple[str, str, str]  # the subject, what was seen, and what is wrong with it, if anything


def add_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def check_compiler() -> Finding:
    chosen = shlex.split(os.environ.get("FC", ""))[:1] or ["gfortran", "flang", "flang-new", "ifx"]
    found = next(filter(None, map(shutil.which, chosen)), None)
    if found is None:
        return (
            "compiler",
            "none",
            f"{' or '.join(chosen)} is not on the PATH; install one or set FC",
        )
    done = subprocess.run([found, "--version"], capture_output=True, text=True)
    return "compiler", done.stdout.partition("\n")[0], f"{found} fails" if done.returncode else ""


def check_threads() -> Finding:
    threads, cores = get_num_threads(), len(os.sched_getaffinity(0))
    problem = "there are more threads than cores; lower OMP_NUM_THREADS" * (threads > cores)
    return "threads", f"{threads}, on {cores} cores", problem


def check_training(device: str, name: str) -> Finding:
    x = np.linspace(-1, 1, 256)
    try:
        model = perceptron([1, 1], device=device)
        history = fit(model, SGD(model, 0.3), x, 2 * x, epochs=10, progress="none")
    except FTorchError as error:
        return device, name, str(error)
    problem = "" if history.best_loss < 1e-3 else "a test of training did not converge"
    return device, f"{name}; training steps run as: {history.path}", problem


def findings() -> Iterator[Finding]:
    yield "ftorch-optim", f"{_build.VERSION}, built against torch {_build.TORCH_VERSION}", ""
    yield "torch", torch.__version__, ""
    yield check_compiler()
    yield check_threads()
    yield check_training("cpu", torch.backends.cpu.get_cpu_capability())
    for index in range(torch.cuda.device_count()):
        yield check_training(f"cuda:{index}", torch.cuda.get_device_name(index))
    if not torch.cuda.is_available():
        is_missed = shutil.which("nvidia-smi") and not torch.version.cuda
        yield (
            "GPU",
            "none" + " (there is a driver, but this torch has no CUDA)" * bool(is_missed),
            "",
        )


def run(arguments: argparse.Namespace) -> None:
    problems = []
    for subject, seen, problem in findings():
        print(f"{subject + ':':14}{seen}")
        problems += [f"problem with {subject}: {problem}"] if problem else []
    if problems:
        sys.exit("\n".join(problems))
    print("Nothing is wrong.")
