"""Passes values to and from tests/programs/models.f90."""

import numpy as np
from support import BUILD, run

import ftorch_optim as fo


def run_fortran(case, folder, **samples):
    """Each array has its samples first, and Fortran reads it with them last."""
    for name, array in samples.items():
        np.asarray(array, np.float64).tofile(folder / f"{name}.bin")
    return run(BUILD / "tests/models", case, cwd=folder).stdout


def give_tensor(folder, name, tensor):
    np.array(tensor.shape, np.float64).tofile(folder / f"{name}_shape.bin")
    fo.checkpoint.save(folder / name, tree={"value": tensor})


def take_tensor(folder, name):
    return fo.checkpoint.read(folder / f"{name}.out")["tree.value"]


def take_numbers(folder, name):
    return np.fromfile(folder / f"{name}.out")
