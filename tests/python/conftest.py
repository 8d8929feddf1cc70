import gc
import itertools
import os

import pytest
import torch
import torchscript
from hypothesis import settings
from references import write_references

import ftorch_optim as fo

# Programs that tests start then fail fast, and don't spin on a core that another one needs.
os.environ.setdefault("GFORTRAN_ERROR_BACKTRACE", "0")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("KMP_BLOCKTIME", "0")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def references(tmp_path_factory):
    folder = tmp_path_factory.mktemp("references")
    write_references(folder)
    return folder


@pytest.fixture
def load(tmp_path):
    """Passes an nn.Module through a TorchScript file into the library."""
    numbers = itertools.count()

    def load(module, **options):
        path = tmp_path / f"model{next(numbers)}.pt"
        torchscript.script(module).save(path)
        return fo.Model.load(path, **options)

    return load


@pytest.fixture
def two_threads():
    fo.set_num_threads(2)


@pytest.fixture(autouse=True)
def seeded_on_one_thread():
    torch.manual_seed(0)
    fo.set_num_threads(1)


@pytest.fixture(autouse=True, scope="module")
def no_handle_is_left():
    yield
    gc.collect()
    assert fo.live_handles() == 0
