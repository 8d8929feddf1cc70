import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torchscript
from references import Swap, mlp
from support import assert_close
from torch import nn

import ftorch_optim as fo


class Remembers(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(2))
        self.previous = torch.zeros(2)

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        previous, self.previous = self.previous, x
        return [previous, self.weight]


class Named(nn.Module):
    def forward(self, x: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"x": x}


def test_training_matches_pytorch_and_survives_saving(load, tmp_path):
    net = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 2))
    net = net.double()
    model = load(net, is_training=True)
    ours, theirs = fo.SGD(model, 0.05, 0.9), torch.optim.SGD(net.parameters(), 0.05, 0.9)
    for step in range(200):
        x, y = torch.randn(6, 3, dtype=torch.float64), torch.randn(6, 2, dtype=torch.float64)
        fo.manual_seed(step)
        ours.zero_grad()
        fo.mse_loss(model(fo.from_torch(x), requires_grad=True), fo.from_torch(y)).backward()
        ours.step()
        torch.manual_seed(step)
        theirs.zero_grad()
        nn.functional.mse_loss(net(x), y).backward()
        theirs.step()
    model.save(tmp_path / "trained é.pt")
    saved = torchscript.load(tmp_path / "trained é.pt").state_dict()
    for name, value in net.state_dict().items():
        assert_close(saved[name], value)
    assert list(model.named_parameters()) == [name for name, _ in net.named_parameters()]
    assert_close(model.eval()(fo.from_torch(x)), net.eval()(x))
    assert (model.is_training, model.train().is_training) == (False, True)


def test_tied_and_frozen_weights(load, capsys):
    net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    net[1].weight = net[0].weight
    net[0].bias.requires_grad_(False)
    model = load(net)
    model(fo.ones(2), requires_grad=True).sum().backward()
    fo.SGD(model, 0.1).step()
    net(torch.ones(2)).sum().backward()
    torch.optim.SGD(net.parameters(), 0.1).step()
    for ours, theirs in zip(model.parameters(), net.parameters(), strict=True):
        assert_close(ours, theirs)
    model.print_parameters()
    assert capsys.readouterr().out.count(": float32 [") == 3


def test_results_and_model_state_never_alias_the_callers_data(load):
    model, array = load(Remembers()), np.ones(2, np.float32)
    _, weight = model(fo.from_array(array))
    array[:] = 5
    model.parameters()[0].zero()
    previous, _ = model(fo.from_array(array))
    assert (previous.sum().item(), weight.sum().item(), weight.requires_grad) == (2, 2, False)


def test_a_failed_forward_changes_no_output_and_no_statistic(load):
    fits, misfits = np.zeros(2, np.float32), np.zeros(3, np.float32)
    with pytest.raises(fo.ArgumentError, match="shape"):
        load(Swap()).forward([fo.ones(2)] * 2, [fo.from_array(fits), fo.from_array(misfits)])
    assert not fits.any()

    norm, x = nn.BatchNorm1d(2), torch.randn(4, 2)
    model, declared = load(norm, is_training=True), fo.Tensor()
    with pytest.raises(fo.ArgumentError, match="shape"):
        model.forward(fo.from_torch(x), fo.zeros(3))
    model.eval().forward(fo.from_torch(x), declared)
    assert_close(declared, norm.eval()(x))


def test_a_failed_forward_draws_no_random_numbers(load):
    model, before = load(nn.Dropout(), is_training=True), torch.get_rng_state()
    with pytest.raises(fo.ArgumentError, match="shape"):
        model.forward(fo.ones(4), fo.zeros(3))
    assert torch.equal(torch.get_rng_state(), before)


def test_forward_mistakes(load):
    model, x = load(mlp()), fo.ones(3, np.float64)
    for mistake, message in [
        (lambda: model(x, x), "takes 1 input, but was given 2"),
        (lambda: model.forward(x, []), "returns 1 tensor, but was given 0 outputs"),
        (lambda: model(fo.Tensor()), "the 1st input was never constructed"),
        (lambda: model(fo.ones(3)), r"same dtype.*\(model inputs: float32 \[3\]\)"),
        (lambda: load(Named())(x), r"returns Dict\[str, Tensor\]"),
    ]:
        with pytest.raises(fo.FTorchError, match=message) as raised:
            mistake()
        assert "\n" not in str(raised.value)


def test_a_frozen_module_infers_but_cannot_train(tmp_path):
    net, x = mlp().eval(), torch.ones(3, dtype=torch.float64)
    torchscript.freeze(torchscript.script(net)).save(tmp_path / "frozen.pt")
    model = fo.Model.load(tmp_path / "frozen.pt")
    assert_close(model(fo.from_torch(x)), net(x))
    with pytest.raises(fo.ArgumentError, match="frozen"):
        model.train()


def test_files_that_are_not_models(tmp_path, references):
    whole = (references / "mlp.pt").read_bytes()
    (tmp_path / "half").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "empty").touch()
    torch.save(mlp().state_dict(), tmp_path / "weights")
    fo.checkpoint.save(tmp_path / "checkpoint", model=mlp())
    for name, message in [
        ("absent", "No such file"),
        (".", "not a regular file"),
        ("half", "truncated"),
        ("empty", "truncated"),
        ("weights", "state_dict"),
        ("checkpoint", "torch_checkpoint_load"),
    ]:
        with pytest.raises(fo.FileError, match=message):
            fo.Model.load(tmp_path / name)


def test_saving_replaces_a_file_whole_or_not_at_all(load, tmp_path):
    model, folder = load(nn.Linear(100, 100)), tmp_path / "out"
    with pytest.raises(fo.FileError, match="No such file"):
        model.save(folder / "model.pt")
    folder.mkdir()
    path, link = folder / "model.pt", tmp_path / "link.pt"
    path.write_text("precious")
    path.chmod(0o600)
    link.symlink_to(path)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(fo.FileError, match="too large"):
            model.save(link)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [file.read_text() for file in folder.iterdir()] == ["precious"]

    model.save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)
    assert_close(fo.Model.load(path).parameters()[0], model.parameters()[0])


def test_threads_share_a_model_and_keep_their_own_errors(load):
    net, batches = mlp(), [torch.randn(n % 5 + 1, 3, dtype=torch.float64) for n in range(300)]
    model = load(net)

    def infer(x):
        with pytest.raises(fo.ArgumentError, match=rf"\[{len(x)}, 3\]"):
            fo.from_torch(x).item()
        return model(fo.from_torch(x))

    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(batches, pool.map(infer, batches), strict=True):
            assert_close(got, net(x))
    assert fo.get_num_threads() == torch.get_num_threads()
