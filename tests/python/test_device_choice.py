"""Finding devices, and running the code for GPUs where there is none."""

import os
import re
import sys
from pathlib import Path

import pytest
import torch
from support import BUILD, ROOT, run

import ftorch_optim as fo
from ftorch_optim import devices

GPUS = torch.cuda.device_count()
CUDA_LIBRARIES = list(Path(torch.__file__).parent.glob("lib/lib*_cuda.so"))


def test_ranks_take_the_gpus_in_turn(monkeypatch):
    assert (devices.device_count("cpu"), devices.device_count("cuda")) == (1, GPUS)
    for rank in range(3):
        monkeypatch.setenv("MPI_LOCALRANKID", str(rank))
        expected = f"cuda:{rank % GPUS}" if GPUS else "cpu"
        assert devices.best_device(rank) == devices.best_device() == expected
    monkeypatch.setenv("MPI_LOCALRANKID", "1st")
    with pytest.raises(fo.ArgumentError, match="MPI_LOCALRANKID is '1st'"):
        devices.best_device()
    with pytest.raises(fo.ArgumentError, match="local_rank must be 0 or more"):
        devices.best_device(-1)
    with pytest.raises(fo.ArgumentError, match="only a CUDA device takes a stream"):
        devices.set_stream(16, "cpu")


def test_a_fortran_program_finds_and_uses_the_best_device(references):
    printed = run(BUILD / "tests/best_device", cwd=references).stdout
    assert list(map(int, printed.split())) == [GPUS > 0, 0, max(GPUS, 1)]


@pytest.mark.skipif(not CUDA_LIBRARIES, reason="this torch was built without CUDA")
def test_libtorch_has_the_cuda_functions_that_are_found_by_name():
    wanted = set(re.findall(r'"(_Z\w+)"', (ROOT / "src/core/cuda.cpp").read_text()))
    missing = wanted - set(run("nm", "-Dj", "--defined-only", *CUDA_LIBRARIES).stdout.split())
    assert wanted
    assert missing == set()


def test_the_code_for_devices_on_the_cpu():
    files = [f"tests/python/test_device{name}.py" for name in ("s", "_graphs", "_models")]
    command = sys.executable, "-m", "pytest", "-q", *files, "-k", "not cuda and not exported"
    environment = os.environ | {"FTORCH_CPU_AS_DEVICE": "1"}
    assert " passed" in run(*command, cwd=ROOT, env=environment).stdout
