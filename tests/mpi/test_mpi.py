"""Real MPI on 2, 3 and 4 ranks. Each launch of Fortran or Python runs many scenarios."""

import os
import re
import shlex
import sys
from pathlib import Path

import numpy as np
import pytest
import torchscript
from problem import STEPS, data, network, train_alone
from support import BUILD, ROOT, assert_close, run

pytestmark = pytest.mark.skipif(not (BUILD / "tests/mpi_ranks").exists(), reason="there is no MPI")
SCRIPT = Path(__file__).with_name("scenarios.py")
CONSUMER = SCRIPT.with_name("consumer")
SCENARIOS = [
    name
    for file in sorted(SCRIPT.parent.glob("scenarios*.py"))
    for name in re.findall(r"@scenario\ndef (\w+)", file.read_text())
]


def launch(size, *command, **options):
    environment = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    environment |= {
        "PYTHONPATH": f"{BUILD / 'python'}:{ROOT / 'tests/python'}",
        "MPIEXEC_TIMEOUT": "240",  # the launcher then ends the ranks too
        "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
        "OMPI_MCA_rmaps_base_oversubscribe": "1",
    }
    return run("mpiexec", "-n", str(size), *command, env=environment, timeout=300, **options)


class Job:
    def __init__(self, size, folder):
        self.size, self.folder = size, folder
        for seed, name in enumerate(["model.pt", "other.pt"]):
            torchscript.script(network(seed)).save(folder / name)
        for tensor, name in zip(data(), ["inputs.bin", "goals.bin"], strict=True):
            tensor.numpy().tofile(folder / name)
        self.fortran = launch(size, BUILD / "tests/mpi_ranks", cwd=folder)
        self.python = launch(size, sys.executable, "-m", "mpi4py", SCRIPT, cwd=folder, check=False)

    def results(self, name):
        return np.stack([np.fromfile(self.folder / f"{name}.{r}.out") for r in range(self.size)])


@pytest.fixture(scope="module", params=[2, 3, 4])
def job(request, tmp_path_factory):
    return Job(request.param, tmp_path_factory.mktemp("mpi"))


@pytest.mark.parametrize("name", SCENARIOS)
def test_python(job, name):
    assert name in job.python.stdout.split(), job.python.stderr


def test_python_exits_cleanly(job):
    assert job.python.returncode == 0, job.python.stderr
    assert "Exception" not in job.python.stderr


@pytest.mark.parametrize(
    "form", ["plain", "graph", "messages", "fit", "python_plain", "python_graph"]
)
def test_ranks_are_identical_and_match_pytorch_on_the_joined_batch(job, form):
    results = job.results(form)
    assert_close(results[0], train_alone())
    assert (results == results[0]).all()


@pytest.mark.parametrize(
    ("one", "other"), [("plain", "resumed"), ("plain", "python_plain"), ("graph", "python_graph")]
)
def test_a_resumed_run_and_the_mirror_agree_bit_for_bit(job, one, other):
    assert (job.results(one) == job.results(other)).all()


def test_one_rank_reports_on_a_fit(job):
    assert re.findall(r"epoch (\d+)/", job.fortran.stdout) == [str(n + 1) for n in range(STEPS)]


def test_sub_communicators(job):
    for result in job.results("halves"):
        assert_close(result, train_alone())


def test_lbfgs_sums_cost_and_gradient(job):
    x, y = data()
    slopes, cost, *_ = np.linalg.lstsq(x.numpy(), y[:, 0].numpy(), rcond=None)
    results = job.results("calibrated")
    assert_close(results[0], np.append(slopes, cost), 1e-8)
    assert (results == results[0]).all()


def test_ranks_share_the_cores_and_know_their_place(job):
    threads, local_ranks, devices = job.results("placement").T
    assert threads.sum() <= max(job.size, len(os.sched_getaffinity(0)))
    assert local_ranks.tolist() == list(range(job.size))
    assert not devices.any()


def test_the_example_learns_the_same_closure_on_any_number_of_ranks():
    def errors(size):
        printed = launch(size, BUILD / "examples/mpi_burgers").stdout
        return np.array(re.findall(r"relative error *(\S+)", printed), float)

    alone = errors(1)
    assert alone[-1] < 0.5 * alone[0]
    assert_close(errors(3), alone, 1e-7)


def averages(program):
    return float(launch(2, program).stdout) == 0.5


def averages_with_cmake(prefix, folder, components):
    options = f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCOMPONENTS={components}"
    run("cmake", "-GNinja", "-S", CONSUMER, "-B", folder, *options)
    run("cmake", "--build", folder, "-j2")
    return averages(folder / "average")


@pytest.mark.packaging
def test_cmake_install_and_pkg_config(tmp_path, monkeypatch):
    prefix = tmp_path / "prefix"
    run("cmake", "--install", BUILD, "--prefix", prefix)
    assert "libmpi" not in run("readelf", "-d", prefix / "lib/libftorch.so").stdout
    assert averages_with_cmake(prefix, tmp_path / "plain", "")
    assert averages_with_cmake(prefix, tmp_path / "component", "mpi")
    monkeypatch.setenv("PKG_CONFIG_PATH", str(prefix / "lib/pkgconfig"))
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "ftorch-mpi").stdout)
    run("mpifort", CONSUMER / "average.f90", *flags, "-o", tmp_path / "by_hand")
    assert averages(tmp_path / "by_hand")


@pytest.mark.packaging
def test_the_cmake_package_of_the_wheel(tmp_path):
    assert averages_with_cmake(BUILD / "python/ftorch_optim", tmp_path, "")
