"""fit and predict, held to a plain PyTorch loop."""

import contextlib
import copy
import csv
import math
import os
import pty
import signal
import subprocess

import numpy as np
import pytest
import torch
from architectures import convolutional
from exchange import run_fortran, take_numbers
from support import BUILD, assert_close, run
from torch import nn
from torch.nn import functional
from torch.optim import lr_scheduler

import ftorch_optim as fo

ALGORITHMS = [
    "SGD",
    "Adam",
    "AdamW",
    "RMSprop",
    "Adagrad",
    "Adadelta",
    "Adamax",
    "NAdam",
    "RAdam",
    "ASGD",
    "Rprop",
    "Adafactor",
]
LOSSES = {
    "mse": functional.mse_loss,
    "l1": functional.l1_loss,
    "smooth_l1": functional.smooth_l1_loss,
    "huber": functional.huber_loss,
    "bce_with_logits": functional.binary_cross_entropy_with_logits,
    "cross_entropy": functional.cross_entropy,
    "nll": functional.nll_loss,
    "kl_div": lambda *pair, reduction: functional.kl_div(*pair, reduction=reduction).sum(1),
}


def problem(count=53, loss="mse"):
    x = torch.randn(count, 3, dtype=torch.float64)
    y = (x[:, :2] + torch.randn(count, 2, dtype=torch.float64)).softmax(1)
    return x, y.argmax(1) if loss in ("cross_entropy", "nll") else y


def network():
    fo.manual_seed(4)
    model = fo.Sequential(np.float64).add_linear(3, 6, bias=False).add_batch_norm(6).add_tanh()
    return model.add_dropout(0.1).add_linear(6, 2)


def fit(model, optimizer, *data, **options):
    options = {"batch_size": 8, "seed": 1, "progress": "none"} | options
    arrays = {name: one.numpy() for name, one in options.items() if torch.is_tensor(one)}
    return fo.fit(model, optimizer, *(one.numpy() for one in data), **options | arrays)


def pytorch_fit(net, optimizer, x, y, epochs, loss="mse", weights=None, schedule=None, **options):
    """Returns the training losses, the validation losses and the rates."""
    given, patience = options.get, options.get("patience")
    used = len(x) - len(x) % 8 * given("drop_last", False)
    weights = torch.ones(len(x)).double() if weights is None else weights
    rate, extra = optimizer.defaults["lr"], {k: given(k) for k in ("beta", "delta") if given(k)}
    scheduler = {
        None: lambda: lr_scheduler.ConstantLR(optimizer, 1.0),
        "step": lambda: lr_scheduler.StepLR(optimizer, epochs // 3),
        "cosine": lambda: lr_scheduler.CosineAnnealingLR(optimizer, epochs),
        "one_cycle": lambda: lr_scheduler.OneCycleLR(optimizer, rate, epochs * -(-used // 8)),
        "plateau": lambda: lr_scheduler.ReduceLROnPlateau(optimizer, patience=patience // 2),
    }[schedule]()

    def mean_loss(x, y, weights):
        if loss == "gaussian_nll":
            mean, variance = net(x)
            terms = functional.gaussian_nll_loss(mean, y, variance, reduction="none")
        else:
            terms = LOSSES[loss](net(x), y, reduction="none", **extra)
        return terms.reshape(len(x), -1).mean(1) @ weights / weights.sum()

    shuffler, losses, checks, rates = torch.Generator().manual_seed(1), [], [], []
    for epoch in range(epochs):
        order = torch.randperm(len(x), generator=shuffler)
        order = (order if given("shuffle", True) else torch.arange(len(x)))[:used]
        rates.append(optimizer.param_groups[0]["lr"])
        losses.append(0)
        net.train()
        for batch in order.split(8):
            optimizer.zero_grad()
            value = mean_loss(x[batch], y[batch], weights[batch])
            matrices = [one for one in net.parameters() if one.dim() > 1]
            value = value + given("l1_penalty", 0) * sum(one.abs().sum() for one in matrices)
            value.backward()
            nn.utils.clip_grad_value_(net.parameters(), given("clip_value", math.inf))
            nn.utils.clip_grad_norm_(net.parameters(), given("clip_norm", math.inf))
            optimizer.step()
            losses[-1] += (value * weights[batch].sum() / weights[order].sum()).item()
            if schedule == "one_cycle":
                scheduler.step()
        if patience:
            net.eval()
            inputs = given("validation_inputs")
            shares = given("validation_weights", torch.ones(len(inputs)).double())
            checks.append(mean_loss(inputs, given("validation_targets"), shares).item())
            if np.argmin(checks) == epoch:
                best = copy.deepcopy(net.state_dict())
        if schedule != "one_cycle":
            scheduler.step(*checks[-1:] * (schedule == "plateau"))
        if patience and epoch - np.argmin(checks) >= patience:
            break
    if patience:
        net.load_state_dict(best)
    return losses, checks, rates


def state_of(model):
    return {k: v.numpy() for k, v in (model.named_parameters() | model.named_buffers()).items()}


def compare(model, net, x, y, algorithm="Adam", tolerance=1e-9, **options):
    ours, theirs = getattr(fo, algorithm)(model, 0.05), getattr(torch.optim, algorithm)
    torch.manual_seed(9)
    history = fit(model, ours, x, y, **options)
    torch.manual_seed(9)
    expected = pytorch_fit(net, theirs(net.parameters(), 0.05), x, y, **options)
    for got, wanted in zip(
        (history.loss, history.validation_loss, history.learning_rate), expected, strict=True
    ):
        np.testing.assert_allclose(got, wanted, rtol=tolerance)
    for name, value in state_of(model).items():
        assert_close(value, net.state_dict()[name], tolerance)
    assert (history.path, model.is_training) == ("replay", False)
    assert ours.get_learning_rate() == 0.05
    return history


def compare_built(x, y, **options):
    model = network()
    return compare(model, fo.to_module(model), x, y, **options)


def validation(loss="mse"):
    inputs, targets = problem(21, loss)
    return {"validation_inputs": inputs, "validation_targets": targets}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("weighted", [False, True])
def test_each_loss(loss, weighted):
    options = {"smooth_l1": {"beta": 0.3}, "huber": {"delta": 0.3}}.get(loss, {})
    if weighted:
        options |= {
            "weights": torch.rand(53).double(),
            "validation_weights": torch.rand(21).double(),
        }
    compare_built(
        *problem(53, loss), loss=loss, epochs=3, patience=5, **validation(loss), **options
    )


class MeanAndVariance(nn.Module):
    def __init__(self):
        super().__init__()
        self.mean, self.spread = nn.Linear(3, 2), nn.Linear(3, 2)

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return self.mean(x), self.spread(x).exp()


def test_gaussian_nll_of_a_torchscript_model(load):
    net = MeanAndVariance().double()
    compare(load(net), net, *problem(), loss="gaussian_nll", epochs=3)


def test_an_exported_model_with_both_modes(tmp_path):
    net, x = convolutional().double(), torch.randn(53, 2, 6, 5).double()
    fo.export(net, x[:2], tmp_path / "a.pt2")
    checks = {"validation_inputs": x[:21] + 1, "validation_targets": problem(21)[1], "patience": 9}
    compare(fo.Model.load(tmp_path / "a.pt2"), net, x, problem()[1], epochs=3, **checks)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_optimizer(algorithm):
    # PyTorch holds some of their state in real32.
    tolerance = 1e-5 if algorithm in ("NAdam", "ASGD") else 1e-9
    compare_built(*problem(), algorithm=algorithm, tolerance=tolerance, epochs=3)


def test_muon():
    model = fo.Sequential(np.float64).add_linear(3, 2, bias=False)
    compare(model, fo.to_module(model), *problem(), algorithm="Muon", tolerance=2e-2, epochs=2)


@pytest.mark.parametrize("schedule", ["step", "cosine", "one_cycle", "plateau"])
def test_each_schedule_with_early_stopping(schedule):
    history = compare_built(*problem(), schedule=schedule, epochs=30, patience=8, **validation())
    assert len(set(history.learning_rate)) > 1
    assert history.best_loss == min(history.validation_loss)
    assert history.best_epoch == np.argmin(history.validation_loss)
    assert history.stop_reason == ("epochs" if history.best_epoch >= 22 else "patience")


@pytest.mark.parametrize(
    "options",
    [
        {"drop_last": True},
        {"shuffle": False},
        {"l1_penalty": 0.01},
        {"clip_norm": 0.1, "clip_value": 0.05},
    ],
    ids=str,
)
def test_other_options(options):
    compare_built(*problem(), epochs=3, patience=5, **validation(), **options)


def test_ignored_classes_and_empty_weights_count_for_nothing():
    model, (x, y) = fo.perceptron([3, 2], dtype=np.float64), problem(53, "nll")
    y[:12], weights = -100, torch.rand(53).double() * (torch.arange(53) < 40)
    terms = functional.cross_entropy(fo.to_module(model)(x), y, reduction="none")
    options = {"loss": "cross_entropy", "weights": weights, "shuffle": False}
    history = fit(model, fo.SGD(model, 0), x, y, epochs=1, **options)
    assert history.loss == pytest.approx([(terms @ weights / weights[12:].sum()).item()], 1e-12)


def test_lbfgs_reaches_least_squares(tmp_path):
    (x, y), weights = problem(), torch.rand(53).double()
    ones = torch.cat([x, torch.ones(53, 1)], 1)
    best = torch.linalg.lstsq(ones * weights[:, None].sqrt(), y * weights[:, None].sqrt()).solution
    for budgets in [100], [3, 100]:
        for epochs in budgets:
            model, path = fo.perceptron([3, 2], dtype=np.float64), tmp_path / str(len(budgets))
            history = fit(
                model, fo.LBFGS(model), x, y, epochs=epochs, weights=weights, checkpoint=path
            )
        assert len(history.loss) < 100
        assert_close(fo.predict(model, x.numpy()), ones @ best, 1e-5)


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.line = nn.Embedding(4, 1), nn.Linear(1, 1)

    def forward(self, x: torch.Tensor, kind: torch.Tensor) -> torch.Tensor:
        return self.line(x) + self.table(kind)


def test_several_inputs_vectors_and_other_kinds(load):
    x, kind = np.linspace(-1, 1, 64), np.arange(64, dtype=np.int32) % 4
    model, y = load(Pair()), 2 * x + kind
    fo.fit(model, fo.SGD(model, 0.3), [x, kind], y, epochs=60, progress="none")
    assert_close(fo.predict(model, [x, kind], 10), y[:, None].astype(np.float32), 1e-3)
    assert fo.predict(model, [x[:0], kind[:0]], samples_last=True).shape == (1, 0)


@pytest.mark.parametrize("schedule", ["none", "step", "cosine", "one_cycle", "plateau"])
def test_a_resumed_fit_equals_an_unbroken_one(schedule, tmp_path):
    data, options = problem(), {"epochs": 9, "patience": 2, "seed": None, **validation()}

    def job(name, **more):
        model = network()
        files = {"checkpoint": tmp_path / name, "log_file": tmp_path / f"{name}.csv"}
        history = fit(
            model, fo.Adam(model, 0.05), *data, schedule=schedule, **files, **options, **more
        )
        rows = [row[:-1] for row in csv.reader(files["log_file"].read_text().splitlines())]
        return history.stop_reason, history.loss, history.best_epoch, rows, state_of(model)

    unbroken, jobs = job("a"), 1
    while (resumed := job("b", time_limit=0))[0] == "time_limit":
        jobs += 1
    assert jobs == len(unbroken[1]) > 2
    np.testing.assert_equal(resumed, unbroken)
    np.testing.assert_equal(job("b"), unbroken)
    assert [float(row[1]) for row in unbroken[3][1:]] == unbroken[1]


def test_a_checkpoint_of_another_fit_is_neither_used_nor_lost(tmp_path):
    (x, y), path = problem(), tmp_path / "fit"

    def job(x=x, rate=0.1, **options):
        model = network()
        return fit(
            model, fo.SGD(model, rate), x, y, checkpoint=path, **{"epochs": 2} | options
        ).loss

    first, saved = job(), path.read_bytes()
    for change, message in [
        ({"x": x + 1}, "data checksum"),
        ({"rate": 0.2}, "learning_rate in the 1st group"),
        ({"batch_size": 9}, "batch_size"),
    ]:
        with pytest.raises(fo.FileError, match=f"different {message}"):
            job(**change)
    assert path.read_bytes() == saved
    assert job(x + 1, resume=True, epochs=3)[:2] == first
    assert job(rate=0.2, resume=False) != first


def test_mistakes_and_failures_change_nothing(tmp_path):
    model, (x, y) = network(), problem()
    optimizer, spoilt = fo.Adam(model), x.clone()
    spoilt[6, 1] = math.nan
    fit(model, optimizer, x, y, epochs=1)
    before = fo.checkpoint.to_bytes(model=model, optim=optimizer)
    calls = iter(range(20))

    def diverges(batch):
        return batch.outputs[0].sum() * (math.inf if next(calls) == 9 else 1)

    for data, options, message in [
        ((x, y[:50]), {}, "targets has 50 samples, but the first input has 53"),
        ((x[:0], y[:0]), {}, "no samples"),
        ((x,), {}, "targets must be given"),
        ((spoilt, y), {}, "the 7th sample of inputs holds NaN"),
        ((x, y), {"weights": -torch.ones(53)}, "weights must be 0 or more"),
        ((x, y), {"weights": torch.zeros(53)}, "no sample of inputs counts"),
        ((x, y), {"batch_size": 54, "drop_last": True}, "drop_last leaves no batch"),
        ((x, y), {"batch_size": 0}, "batch_size must be a whole number"),
        ((x, y), {"loss": "hinge"}, "loss must be one of mse"),
        ((x, y), {"delta": 1}, "only for the loss huber"),
        ((x, y), {"patience": 2}, "need validation data"),
        ((x, y), {"resume": True}, "need a checkpoint"),
        ((x, y), {"log_file": tmp_path / "absent/log.csv"}, "No such file"),
        ((x, y), {"log_file": tmp_path / "a", "checkpoint": tmp_path / "a"}, "the same file"),
        ((x, x), {}, r"shape \[8, 2\], but the target has shape \[8, 3\]"),
        ((x[:49], y[:49]), {"schedule": "one_cycle"}, "7th batch of the 1st epoch: batch norm"),
        ((x,), {"objective": diverges}, "3rd batch of the 2nd epoch"),
        ((x,), {"objective": lambda batch: batch.outputs[0]}, "must be one number"),
    ]:
        with pytest.raises(fo.FTorchError, match=message):
            fit(model, optimizer, *data, epochs=2, **options)
        assert fo.checkpoint.to_bytes(model=model, optim=optimizer) == before
    with pytest.raises(ZeroDivisionError):
        fit(model, optimizer, x, epochs=1, objective=lambda _: 1 / 0)
    with pytest.raises(fo.ArgumentError, match="none of the model's parameters"):
        fit(network(), optimizer, x, y, epochs=1)
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_keeps_the_training(tmp_path, request):
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job has none
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))

    def objective(batch):
        signal.raise_signal(signal.SIGINT)
        return batch.outputs[0].sum()

    model = network()
    options = {"objective": objective, "checkpoint": tmp_path / "fit", "progress": "lines"}
    with pytest.raises(KeyboardInterrupt):
        fit(model, fo.SGD(model), problem()[0], epochs=100, **options)
    saved = fo.checkpoint.read(tmp_path / "fit")
    assert len(saved["fit.loss"]) == 1
    assert_close(model.parameters()[0], saved["model.0.weight"])


def test_fortran_equals_python(tmp_path):
    (x, y), w = problem(50), torch.rand(50).double()
    lines = run_fortran("fit", tmp_path, x=x, y=y, w=w).splitlines()
    fo.manual_seed(5)
    model = fo.perceptron([3, 8, 2], "tanh", 0.1, dtype=np.float64)
    history = fit(
        *(model, fo.Adam(model, 0.1), x[::2].T, y[::2].T),
        **{"epochs": 40, "loss": "huber", "delta": 0.5, "weights": w[::2], "patience": 3},
        **{"l1_penalty": 1e-3, "l1_parameters": model.parameters()[:1], "clip_norm": 1},
        **{"validation_inputs": x[1::2].T, "validation_targets": y[1::2].T},
        **{"schedule": "one_cycle", "samples_last": True},
    )
    columns = history.loss + history.validation_loss + history.learning_rate
    expected = np.array([*columns, history.best_loss, history.best_epoch + 1])
    assert_close(take_numbers(tmp_path, "history"), expected)
    assert_close(take_numbers(tmp_path, "predicted"), fo.to_module(model)(x).flatten())
    assert [line.split()[0] for line in lines] == [
        *("before", *["epoch"] * len(history.loss), "stopped", "after")
    ]
    assert len((tmp_path / "log.csv").read_text().splitlines()) == len(history.loss) + 1


def test_an_objective_in_both_languages(tmp_path):
    x, y = problem(50)
    run_fortran("objective", tmp_path, x=x, y=y)

    def objective(batch):
        return 2 * fo.l1_loss(batch.outputs[0], batch.targets) + batch.inputs[0].mean()

    fo.manual_seed(5)
    model = fo.perceptron([3, 8, 2], dtype=np.float64)
    history = fit(
        model, fo.Adam(model), x, y, epochs=3, batch_size=32, seed=None, objective=objective
    )
    assert_close(take_numbers(tmp_path, "history"), np.array(history.loss))
    model = fo.Sequential(np.float64).add_linear(3, 8).add_relu().add_linear(8, 2)
    net = fo.to_module(model)
    got = fit(model, fo.SGD(model, 0.1), x, y, epochs=2, objective=objective).loss
    losses = pytorch_fit(net, torch.optim.SGD(net.parameters(), 0.2), x, y, 2, "l1")[0]
    assert_close(np.array(got), 2 * np.array(losses) + x.mean().item())


def test_the_example_stops_early_with_a_bar_on_a_terminal(tmp_path):
    program = BUILD / "examples/fit_and_predict"
    lines = run(program, cwd=tmp_path).stdout.splitlines()
    assert lines[-2].startswith("stopped (patience)")
    assert float(lines[-1].split()[-1]) < 0.06
    terminal, device = pty.openpty()
    shown = ""
    with subprocess.Popen([program], stdout=device, cwd=tmp_path) as process:
        os.close(device)
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while part := os.read(terminal, 4096):
                shown += part.decode()
    os.close(terminal)
    assert process.returncode == 0
    assert ("\r[" in shown, shown.count("\n")) == (True, 3)
