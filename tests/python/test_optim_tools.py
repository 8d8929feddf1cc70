"""Groups, options, state, clipping, bounds, averages and schedules around the step."""

import numpy as np
import pytest
import torch
import training
from support import assert_close
from torch.optim import swa_utils
from training import OPTIMIZERS, SCHEDULES, first, make_optimizer, make_scheduler

import ftorch_optim as fo


def twins(*shapes, dtype=torch.float64):
    ours = [torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes]
    return ours, [tensor.detach().clone().requires_grad_() for tensor in ours]


def give_gradients(ours, theirs):
    for tensor, twin in zip(ours, theirs, strict=True):
        tensor.grad = torch.randn_like(tensor)
        twin.grad = tensor.grad.clone()


def step_twins(ours, theirs, *steppers, steps=6):
    for _ in range(steps):
        give_gradients(ours, theirs)
        for stepper in steppers:
            stepper.step()
    for tensor, twin in zip(ours, theirs, strict=True):
        assert_close(tensor, twin)


def test_groups_inherit_unset_options_and_follow_schedules():
    ours, theirs = twins(3, 4, 5)
    optimizer = fo.Adam(ours[0], 0.1, eps=0.01, weight_decay=0.2)
    optimizer.set_option("eps", 0.5)
    optimizer.add_param_group(ours[1], weight_decay=0, amsgrad=True)
    optimizer.add_param_group(ours[2], learning_rate=0.3, fused=False)
    changes = [{"eps": 0.5}, {"weight_decay": 0, "amsgrad": True}, {"lr": 0.3}]
    groups = [{"params": [twin], **change} for twin, change in zip(theirs, changes, strict=True)]
    reference = torch.optim.Adam(groups, 0.1, eps=0.01, weight_decay=0.2)
    step_twins(ours, theirs, optimizer, reference)
    cycle = "OneCycleLR", {"max_lr": [0.1, 0.2, 0.05], "total_steps": 9}
    schedulers = make_scheduler(optimizer, *cycle), make_scheduler(reference, *cycle)
    step_twins(ours, theirs, optimizer, reference, *schedulers)
    assert (optimizer.group_count, schedulers[0].last_epoch) == (3, 6)
    assert optimizer.get_learning_rate(2) == pytest.approx(reference.param_groups[2]["lr"])


def test_schedules_combine_with_each_other_and_with_a_set_rate():
    ours, theirs = twins(3)
    optimizers = fo.SGD(ours, 0.1), torch.optim.SGD(theirs, 0.1)
    rows = ("CosineAnnealingLR", {"T_max": 20}), ("LinearLR", {"total_iters": 9})
    schedulers = [make_scheduler(optimizer, *row) for optimizer in optimizers for row in rows]
    step_twins(ours, theirs, *optimizers, *schedulers)
    optimizers[0].set_learning_rate(0.5)
    optimizers[1].param_groups[0]["lr"] = 0.5
    step_twins(ours, theirs, *optimizers, *schedulers)


def test_momentum_switched_on_and_off():
    ours, theirs = twins(3)
    optimizer, reference = fo.SGD(ours, dampening=0.5), torch.optim.SGD(theirs, dampening=0.5)
    step_twins(ours, theirs, optimizer, reference)
    for momentum in (0.9, 0, 0.5):
        saved, optimizer = fo.checkpoint.to_bytes(optim=optimizer), fo.SGD(dict(a=ours[0]).values())
        fo.checkpoint.load(saved, optim=optimizer)
        optimizer.set_option("momentum", momentum)
        reference.param_groups[0]["momentum"] = momentum
        step_twins(ours, theirs, optimizer, reference)


@pytest.mark.parametrize("name", ["Adafactor", "Adam"])
def test_parameters_of_any_rank(name):
    ours, theirs = twins((), 5, (1, 4), (2, 3, 4))
    step_twins(ours, theirs, getattr(fo, name)(ours), getattr(torch.optim, name)(theirs))


def test_state_can_be_set():
    ours, theirs = twins((2, 3))
    optimizer, reference = fo.Adam(ours), torch.optim.Adam(theirs)
    give_gradients(ours, theirs)
    reference.step()
    ours[0].data.copy_(theirs[0])
    tensor = fo.from_torch(ours[0])
    assert optimizer.state_names(tensor) == []
    for name, value in reference.state[theirs[0]].items():
        optimizer.set_state(tensor, name, fo.from_torch(value))
    step_twins(ours, theirs, optimizer, reference)


def test_bad_requests_change_nothing():
    w, other = fo.ones(2, requires_grad=True), fo.ones(2, requires_grad=True)
    optimizer, foreign = fo.SGD(w, momentum=0.5, nesterov=True), fo.Adagrad(other)
    optimizer.add_param_group(fo.ones(1), learning_rate=0.5)
    plateau, steps = fo.ReduceLROnPlateau(optimizer), fo.StepLR(optimizer, 2)
    before = fo.checkpoint.to_bytes(optim=optimizer)
    for message, action, *arguments in [
        ("unknown option 'eps'; the options are learning_rate", optimizer.set_option, "eps", 1),
        ("nesterov needs a momentum", optimizer.set_option, "momentum", 0),
        ("momentum must be finite and at least 0, not 'x'", optimizer.set_option, "momentum", "x"),
        ("no group 2: the optimizer has 2, numbered from 0", optimizer.set_learning_rate, 1, 2),
        ("say which group", optimizer.get_learning_rate),
        ("same tensor", optimizer.add_param_group, [other, w]),
        ("step must be a whole number", optimizer.set_state, w, "step", -fo.ones(1)),
        (r"has shape \[3\]", optimizer.set_state, w, "momentum_buffer", fo.ones(3)),
        ("max_norm must be", optimizer.clip_grad_norm, np.nan),
        ("clip_value must be", optimizer.clip_grad_value, -1),
        ("lower bound 3 is above the upper bound 2", optimizer.set_bounds, w, [0, 3], 2),
        ("holds NaN", optimizer.set_bounds, w, np.nan),
        (r"upper bound has shape \[3\]", optimizer.set_bounds, w, 2, [3, 3, 3]),
        ("not one of this optimizer's", optimizer.set_bounds, other, 2),
        ("needs the metric", plateau.step),
        ("step_size must be a whole number of at least 1", fo.StepLR, optimizer, 0),
        ("needs the option T_max", fo.CosineAnnealingLR, optimizer, None),
        ("give total_steps", fo.OneCycleLR, optimizer, 0.1),
        ("max_lr has 3 values", fo.OneCycleLR, optimizer, [1, 2, 3], 9),
        ("no momentum or beta_1", fo.OneCycleLR, foreign, 0.1, 9),
        ("mode must be one of min, max, not 'least'", fo.ReduceLROnPlateau, optimizer, "least"),
        ("scheduled rate must be", fo.LambdaLR, optimizer, lambda _: np.nan),
        ("one more scheduler", fo.SequentialLR, optimizer, [steps], [1]),
        ("must rise", fo.SequentialLR, optimizer, [steps] * 3, [2, 1]),
        ("needs a metric", fo.SequentialLR, optimizer, [steps, plateau], [1]),
        ("another optimizer", fo.SequentialLR, foreign, [steps], []),
        ("decay must be from 0 to 1", fo.EMA, w, 1.5),
    ]:
        with pytest.raises(fo.ArgumentError, match=message):
            action(*arguments)
        assert fo.checkpoint.to_bytes(optim=optimizer) == before


def test_a_schedule_that_fails_stays_where_it_was():
    optimizer = fo.SGD(fo.ones(1, requires_grad=True), 1.0)
    scheduler = fo.LambdaLR(optimizer, lambda step: 0.5 / (1 - step))
    with pytest.raises(ZeroDivisionError):
        scheduler.step()
    assert (scheduler.last_epoch, optimizer.get_learning_rate()) == (0, 0.5)
    scheduler = fo.OneCycleLR(optimizer, 1.0, 1)
    scheduler.step()
    with pytest.raises(fo.ArgumentError, match="the schedule has ended"):
        scheduler.step()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("name", "options"), first(OPTIMIZERS), ids=str)
def test_a_gradient_that_is_not_finite_changes_nothing(name, options, bad):
    ours, theirs = twins((2, 3), (5, 7))
    optimizer = make_optimizer(fo, {"a": ours[0], "b": ours[1]}, name, options)
    with training.default_dtype(torch.float64):
        reference = make_optimizer(torch.optim, theirs, name, options)
        step_twins(ours, theirs, optimizer, reference, steps=2)
        ours[1].grad[3, 2] = bad
        optimizer.clip_grad_value(0.1)
        optimizer.clip_grad_norm(0.1)
        with pytest.raises(fo.ArgumentError, match=r"2nd parameter \('b'\) holds NaN or infinity"):
            optimizer.step()
        optimizer.set_option("skip_nonfinite", True)
        optimizer.step()
        step_twins(ours, theirs, optimizer, reference, steps=2)
    assert optimizer.skipped_steps == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64])
def test_the_check_sees_every_element(dtype, two_threads):
    for size, stride in [(1, 1), (37, 1), (37, 2), (70_001, 1)]:
        w = torch.zeros(size, dtype=dtype, requires_grad=True)
        optimizer = fo.SGD(w, 0, skip_nonfinite=True)
        places = range(size) if size < 99 else (0, 35_000, 35_001, size - 1)
        for place in places:
            w.grad = torch.full((size * stride,), -torch.finfo(dtype).max, dtype=dtype)[::stride]
            optimizer.step()
            w.grad[place] = torch.inf
            optimizer.step()
        assert optimizer.skipped_steps == len(places)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("is_dense", [True, False])
@pytest.mark.parametrize("limits", [(0.5, 2), (1e6, 2), (0.5, 1.5), (0.5, np.inf), (0.5,)])
def test_clipping(limits, is_dense, dtype):
    ours, theirs = twins(3, 0, (40, 7), 2, dtype=dtype)
    optimizer = fo.SGD(ours)
    del ours[1::2], theirs[1::2]
    give_gradients(ours, theirs)
    if not is_dense:
        ours[1].grad = ours[1].grad.repeat_interleave(2, 1)[:, ::2]
    if len(limits) == 1:
        optimizer.clip_grad_value(*limits)
        torch.nn.utils.clip_grad_value_(theirs, *limits)
    else:
        expected = torch.nn.utils.clip_grad_norm_(theirs, *limits)
        norm = optimizer.clip_grad_norm(*limits, total_norm=True)
        assert_close(torch.tensor(norm, dtype=dtype), expected)
    for tensor, twin in zip(ours, theirs, strict=True):
        assert_close(tensor.grad, twin.grad)


def test_clipping_huge_and_shared_gradients():
    ours, _ = twins(2, 2)
    ours[0].grad = ours[1].grad = torch.full((2,), 1e200, dtype=torch.float64)
    assert fo.SGD(ours).clip_grad_norm(1, total_norm=True) == pytest.approx(2e200)
    assert_close(torch.cat([tensor.grad for tensor in ours]), np.full(4, 0.5))


def test_accumulating_equals_one_batch():
    x, w = torch.randn(6, 3, dtype=torch.float64), fo.ones(3, np.float64, requires_grad=True)
    for part in x.chunk(3):
        ((w * fo.from_torch(part)) ** 2).mean().backward()
    fo.SGD(w).scale_gradients(1 / 3)
    twin = torch.ones(3, dtype=torch.float64, requires_grad=True)
    (twin * x).square().mean().backward()
    assert_close(w.grad, twin.grad)


def test_freezing_stops_steps_and_decay():
    a, b = fo.ones(2, requires_grad=True), fo.ones(2, requires_grad=True)
    optimizer = fo.AdamW([a, b], weight_decay=0.5)
    (a * b).sum().backward()
    a.requires_grad = False
    optimizer.step()
    assert (a.numpy() == 1).all()
    a.requires_grad = True
    (a * b).sum().backward()
    optimizer.step()
    assert [optimizer.get_state(tensor, "step").item() for tensor in (a, b)] == [1, 2]
    with pytest.raises(fo.ArgumentError, match="only a leaf can be frozen"):
        (a * b).requires_grad = False


def test_set_gradient_copies_and_converts():
    w, given = fo.ones((2, 3), requires_grad=True), np.arange(12.0).reshape(3, 4)[::-1, ::2].T
    for gradient in (given, fo.from_array(given)):
        expected = given.astype(np.float32)
        w.set_gradient(gradient)
        given += 1
        assert_close(w.grad, expected)
    with pytest.raises(fo.ArgumentError, match=r"gradient has shape \[3, 2\]"):
        w.set_gradient(given.T)
    with pytest.raises(fo.ArgumentError, match="requires_grad is not set"):
        fo.ones(1).set_gradient(np.ones(1))


@pytest.mark.parametrize(("name", "options"), first(OPTIMIZERS), ids=str)
def test_bounds_clamp_after_each_step(name, options):
    array = np.asfortranarray(np.linspace(-0.2, 0.2, 24).reshape(4, 6))[::-1]
    lower, twin = np.linspace(-0.3, 0.05, 24).reshape(4, 6), torch.tensor(array.copy())
    w = fo.from_array(array, requires_grad=True)
    optimizer = make_optimizer(fo, w, name, options)
    optimizer.set_bounds(w, lower, 0.1)
    with training.default_dtype(torch.float64):
        reference = make_optimizer(torch.optim, [twin], name, options)
        for _ in range(8):
            twin.clamp_(torch.tensor(lower), torch.tensor(0.1))
            assert_close(array, twin)
            twin.grad = torch.randn_like(twin)
            w.set_gradient(twin.grad.numpy())
            optimizer.step()
            reference.step()


def test_real32_bounds_round_inwards():
    array = np.array([-9, 9, 0], np.float32)
    w = fo.from_array(array, requires_grad=True)
    fo.SGD(w).set_bounds(w, [0.7, 0, 0.1], [1, 0.1, 0.1])
    assert 0.7 <= float(array[0]) < 0.7000001
    assert 0.0999999 < float(array[1]) <= 0.1
    assert array[2] == np.float32(0.1)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_moving_average_of_a_section(dtype):
    array = np.zeros((6, 5), dtype)[::-2].T
    w = fo.from_array(array)
    average = fo.EMA(w, 0.75)
    average.update()
    array[:] = np.arange(15).reshape(5, 3)
    average.update()
    assert average.get(w).numpy().tolist() == (array / 4).tolist()


def test_replayed_clipping_of_gradients_that_are_one_value():
    a, b = (fo.zeros(4, np.float64, requires_grad=True) for _ in range(2))
    optimizer, graph = fo.SGD([a, b], 1.0), fo.Graph()

    @graph
    def step():
        optimizer.zero_grad()
        (a + b).sum().backward()
        optimizer.scale_gradients(0.5)
        optimizer.step()

    for _ in range(20):
        step()
    assert (graph.path, a.numpy().tolist(), b.numpy().tolist()) == ("replay", [-10] * 4, [-10] * 4)


def test_moving_average():
    module = torch.nn.Linear(3, 2).double()
    reference = swa_utils.AveragedModel(module, multi_avg_fn=swa_utils.get_ema_multi_avg_fn(0.8))
    average = fo.EMA(module, 0.8)
    for _ in range(5):
        module.weight.data.normal_()
        average.update()
        reference.update_parameters(module)
    weights = module.weight.detach().clone()
    assert_close(average.get(fo.from_torch(module.weight)), reference.module.weight)
    average.swap()
    assert_close(module.weight, reference.module.weight)
    with pytest.raises(fo.ArgumentError, match="swap them back"):
        average.update()
    average.swap()
    assert torch.equal(module.weight, weights)


@pytest.mark.parametrize(
    ("optimizer", "schedule"),
    [(row, training.STEADY) for row in first(OPTIMIZERS)]
    + [(("Adam", {}), row) for row in first(SCHEDULES) if row[0] != "ReduceLROnPlateau"],
    ids=lambda row: row[0],
)
def test_a_graph_replays_the_whole_step(optimizer, schedule):
    def train(graph):
        random = np.random.default_rng(0)
        weights, inputs = random.normal(size=(2, 4, 3))
        w, x = fo.from_array(weights, requires_grad=True), fo.from_array(inputs)
        stepper = make_optimizer(fo, w, *optimizer)
        scheduler, average = make_scheduler(stepper, *schedule), fo.EMA(w, 0.5)
        stepper.set_bounds(w, -1, 1)

        def step():
            stepper.zero_grad()
            fo.mse_loss(w * w, x).backward()
            stepper.scale_gradients(2)
            stepper.clip_grad_value(0.3)
            stepper.clip_grad_norm(0.5)
            stepper.step()
            scheduler.step()
            average.update()

        recorded = graph(step)
        for _ in range(25):
            inputs[:] = random.normal(size=(4, 3))
            recorded()
        return np.stack([weights, average.get(w).numpy()])

    graph = fo.Graph()
    assert_close(train(graph), train(lambda step: step))
    assert graph.path == "replay"
