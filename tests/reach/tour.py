"""Calls every function of the C ABI, and names each in calls.log. Mirrors tour.f90."""

from pathlib import Path

import cffi
import numpy as np
import torch
from mpi4py import MPI


class Watched:
    def __init__(self, library):
        self.library, self.log = library, Path("calls.log").open("w", 1)  # noqa: SIM115

    def __getattr__(self, name):
        found = getattr(self.library, name)

        def call(*arguments, log=self.log):
            log.write(f"symbol `{name}'\n")
            return found(*arguments)

        return staticmethod(call) if callable(found) else found


dlopen = cffi.FFI.dlopen
cffi.FFI.dlopen = lambda *arguments: Watched(dlopen(*arguments))

import ftorch_optim as fo  # noqa: E402
from ftorch_optim import checkpoint, derivatives, devices, math, operation  # noqa: E402
from ftorch_optim._abi import check, fetch, ffi, lib  # noqa: E402
from ftorch_optim._convert import to_device, to_dims  # noqa: E402
from ftorch_optim._operands import Operands  # noqa: E402

fo.set_num_threads(1)
fo.manual_seed(1)
data = np.array([[1.0, 2], [3, 4], [5, 7]])
weights = np.array([0.5, -2])
x, w = fo.from_array(data), fo.from_array(weights, requires_grad=True)
net = fo.perceptron([2, 3, 2], "tanh", dtype=np.float64)


def show(*values):
    for value in values:
        print(math.sum(value).item() if isinstance(value, fo.Tensor) else float(value))


def fails(call):
    try:
        call()
    except fo.FTorchError:
        return True
    return False


def square():
    return math.sum(w * w)


def tensors():
    t = fo.zeros(2, np.float64)
    t.fill(3)
    show(t, t.ndim, math.size(x))
    show(t.assign(w), math.aten("cumsum", w, 0), t.numpy().sum())
    assert str(t)
    show(fo.from_blob(data.ctypes.data, [6], [0], np.float64), devices.from_device_memory(data))
    square().backward()
    (w * w).backward(w)
    show(w.grad, derivatives.grad(square(), w))
    w.set_gradient(t)
    w.set_gradient(np.ones(2))
    w.zero_grad()
    w.requires_grad = True
    assert fails(x.item)


def machine():
    devices.set_stream(0, "cpu")
    devices.synchronize("cpu")
    assert devices.best_device()
    assert fo.live_handles() > 0
    show(fo.get_num_threads(), devices.device_count("cpu"))
    show(fo.mpi.local_rank(MPI.COMM_WORLD), fo.mpi.device_index(MPI.COMM_WORLD, "cpu"))


def models():
    fo.set_plans_enabled(True)
    fo.Sequential().add_linear(2, 2).to(np.float64).save("built.model")
    loaded = fo.Model.load("built.model").train()
    y = fo.Tensor()
    loaded.forward(x, y)
    show(y, loaded.call_method("forward", x), net(x), loaded.is_training)
    show(net.get_tensor("0.bias"), len(net.named_parameters()), len(net.named_buffers()))
    assert all([net.summary(), net.path, fo.to_module(net)])
    derivatives.forward_array(net, data, np.zeros((3, 2)))
    show(
        derivatives.adjoint_array(net, data, data).sum(),
        fo.mse_loss(y, x),
        fo.huber_loss(y, x, delta=2),
    )
    show(fo.l2_penalty(net.parameters()))
    show(fo.fit(net, fo.SGD(net), data, data, epochs=2, progress="none").loss[-1])
    show(fo.predict(net, data)[0, 0])


def training():
    optimizer, graph = fo.Adam([w]), fo.Graph()
    optimizer.add_param_group(net)
    optimizer.set_option("eps", 1e-3)
    optimizer.set_bounds(w, lower=-1.0)
    optimizer.distribute(MPI.COMM_WORLD)
    optimizer.set_sample_count(3)
    optimizer.zero_grad()
    square().backward()
    optimizer.reduce_gradients()
    optimizer.scale_gradients(0.5)
    optimizer.clip_grad_value(0.75)
    optimizer.clip_grad_norm(0.5)
    optimizer.step()
    optimizer.average_buffers(net)
    optimizer.set_state(w, "exp_avg", w)
    assert optimizer.state_names(w)
    show(optimizer.get_state(w, "exp_avg"), optimizer.get_option("eps"), optimizer.group_count)
    show(optimizer.skipped_steps, optimizer.reduce_value(2))

    stages = [fo.StepLR(optimizer, 1), fo.LambdaLR(optimizer, lambda step: 1 / (1 + step))]
    schedule, average = fo.SequentialLR(optimizer, stages, [2]), fo.EMA([w])
    schedule.step()
    average.update()
    average.swap()
    average.swap()
    show(schedule.last_epoch, optimizer.get_learning_rate(), average.get(w))
    checkpoint.save("tour.safetensors", optim=optimizer)
    checkpoint.load("tour.safetensors", optim=optimizer)
    checkpoint.load(checkpoint.to_bytes(model=net), model=net)
    checkpoint.write("tour.safetensors", {"w": torch.tensor(weights)})
    show(checkpoint.read("tour.safetensors")["w"].sum())

    show(graph(square)())
    assert graph.path
    assert fails(fo.Graph()(lambda: w + fo.ones(3)))
    minimizer = fo.LBFGS([w])
    minimizer.step(1.0)
    minimizer.restart()
    show(minimizer.evaluations)


def collections():
    tree, buffer = fo.Tree({"a": {"data": data}, "w": w}), fo.SampleBuffer(4)
    tree.unpack(tree.pack())
    show(len(tree), tree.size, tree["w"], len(tree.branch("a")))
    show(tree.value_and_grad(lambda _: square())[0])
    buffer.push(data)
    buffer.draw(np.zeros((2, 2)))
    show(buffer.size, buffer.seen, buffer.input_mean.sum())


def routines():
    double = operation.Operation(lambda u: 2 * u, lambda u, v, v_bar: 2 * v_bar)
    double.check([w])
    operation.check_gradient(square, [w])
    state = double(w)
    operation.rollout(state, lambda _, u: u * u, 2)
    show(state)


def bare_bindings():
    absent, model, out, tree = lib.FTORCH_ABSENT, net._slot[0], fo.Tensor(), fo.Tree()
    expected = net(x).numpy()
    check(lib.ftorch_model_forward_method(model, b"forward", x._slot, 1, out._slot, 1, absent))
    assert (out.numpy() == expected).all()
    out.zero()
    given = Operands((x,))
    check(lib.ftorch_model_predict(model, given.items, 1, False, out._slot, 1))
    assert np.allclose(out.numpy(), expected)
    check(lib.ftorch_tensor_unary(out._slot, lib.FTORCH_UNARY_NEG, x._slot[0]))
    assert (out.numpy() == -data).all()
    check(lib.ftorch_tree_add_model(tree._slot, b"net", model))
    with fo.Tree([w]) as branch:
        check(lib.ftorch_tree_add_tree(tree._slot, b"w", branch._slot[0]))
    assert len(tree) == 5
    assert b"0.bias" in ffi.string(fetch("const char*", lib.ftorch_model_parameters_to_text, model))
    assert fetch("bool", lib.ftorch_set_grad_enabled, True)

    def made(c_type, function, *arguments):
        slot = ffi.new(f"{c_type}*")
        check(function(slot, *arguments))
        return slot[0]

    sgd, no_options = lib.FTORCH_OPTIM_SGD, (ffi.NULL, 0)
    optimizer = made("ftorch_optim", lib.ftorch_optim_create, sgd, w._slot, 1, *no_options)
    made("ftorch_optim", lib.ftorch_optim_create_for_model, sgd, model, *no_options)
    check(lib.ftorch_optim_average_tree(optimizer, tree._slot[0]))
    blob = ffi.from_buffer(weights), [2], 1, lib.FTORCH_FLOAT64, to_dims(None), to_device("cpu")
    made("ftorch_tensor", lib.ftorch_tensor_from_device_blob, *blob, absent)

    # An at::Tensor is one pointer. The package has a compiled bridge to these two.
    seven = torch.tensor(7.0)
    handle = made("ftorch_tensor", lib.ftorch_tensor_from_aten, ffi.new("intptr_t*", seven._cdata))
    assert lib.ftorch_tensor_to_aten(handle, ffi.NULL) == lib.FTORCH_BAD_ARGUMENT
    assert ffi.string(lib.ftorch_error_cause())

    copy = made("void*", lib.ftorch_fortran_assign, handle, False, False)
    lib.ftorch_fortran_displace(copy, data_address := ffi.from_buffer(data), handle)
    assert lib.ftorch_fortran_reclaim(data_address, handle) == copy
    lib.ftorch_fortran_release_displaced()
    lib.ftorch_fortran_abandon(copy)
    assert fetch("double", lib.ftorch_tensor_item, copy) == 7
    assert fetch("const int64_t*", lib.ftorch_fortran_intern, [5], 1)[0] == 5


for part in tensors, machine, models, training, collections, routines, bare_bindings:
    part()
