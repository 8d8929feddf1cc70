"""Random arguments for the functions of the C ABI.

FTORCH_SEQUENCES asks for more random sequences.
"""

import os
import random
import re

import numpy as np
from support import BUILD

import ftorch_optim as fo
from ftorch_optim._abi import ffi, lib

SEQUENCES, CALLS = int(os.environ.get("FTORCH_SEQUENCES", "400")), 25
PACKAGE = BUILD / "python/ftorch_optim"
DECLARED = {
    name: [argument.strip() for argument in arguments.split(",")]
    for name, arguments in re.findall(
        r"^ftorch_status (\w+)\((.*?)\);", (PACKAGE / "_declarations.txt").read_text(), re.M | re.S
    )
}
CODES = sorted({getattr(lib, name) for name in dir(lib) if name.startswith("FTORCH_")})
WORDS = ["0.weight", "0", "a", "learning_rate", "exp_avg", "relu", "ring", "input_mean", "cumprod"]
WORDS += ["sum.dim_IntList", "epochs", "in_features", "out_features", "gamma", "T_max", "loss=l1"]
# These take raw addresses, or change the whole process.
LEFT_OUT = r"_aten$|_blob$|_bytes$|_fortran_|_mpi_|distribute|_stream|device_memory"
LEFT_OUT += r"|_set_(num_threads|plans_enabled|grad_enabled)"
MOST = 6  # the length of every array


class Arguments:
    """Any values, but pointers are null or lead to as much memory as they claim."""

    def __init__(self, seed):
        self.random, self.kept = random.Random(seed), []
        self.arrays = [np.ones((2, 3), "f"), np.full((2, 3), np.nan), np.ones(()), np.arange(2)]
        self.arrays.append(np.ones((0, 3), "f"))
        self.tensors = [fo.from_array(one, requires_grad=one.size == 1) for one in self.arrays]
        self.model, buffer = fo.perceptron([3, 3]), fo.SampleBuffer(4)
        self.tensors += [*self.model.parameters(), self.model(self.tensors[0], requires_grad=True)]
        self.tensors[-1].sum().backward(retain_graph=True)
        optimizer = self.random.choice([fo.Adam, fo.LBFGS])(self.model)
        buffer.push(self.arrays[0])
        self.objects = [*self.tensors, self.model, optimizer, buffer, fo.EMA(self.model)]
        self.objects += [fo.StepLR(optimizer, 2), fo.Tree(self.model)]
        self.pool = [one._slot[0] for one in self.objects]

    def keep(self, c_type, value):
        self.kept.append(ffi.new(c_type, value))
        return self.kept[-1]

    def number(self, name):
        choose = self.random.choice
        if name in ("operation", "loss", "algorithm", "schedule", "layer", "derivative", "dtype"):
            return choose([choose(CODES), choose(range(8))])
        if name in ("step_bits", "device_type", "base"):
            return choose([0, 0, 0, 1])
        return choose([-1, 0, 1, 1, 2, 2, 3, MOST])

    def array(self):
        array = self.random.choice(self.arrays)
        self.kept.append(fo._convert.to_array(self.random.choice([array, array.T])))
        return self.kept[-1][0]

    def operand(self):
        form = self.random.choice(["TENSOR"] * 4 + ["ABSENT", "NUMBER", "NUMBER", "FLAG", "ARRAY"])
        fields = [
            self.value(field.type, name) for name, field in ffi.typeof("ftorch_operand").fields
        ]
        return [getattr(lib, f"FTORCH_OPERAND_{form}"), *fields[1:]]

    def handle(self, c_type):
        fitting = [one for one in self.pool if ffi.typeof(one) is c_type]
        chance = self.random.random()
        pool = [ffi.NULL] if chance < 0.04 else self.pool if chance < 0.08 else fitting
        return ffi.cast(c_type, self.random.choice(pool or [ffi.NULL]))

    def value(self, c_type, name):
        if c_type.cname == "ftorch_array":
            return self.array()
        if c_type.cname == "ftorch_operand":
            return self.operand()
        if c_type.kind == "struct":
            return [self.value(field.type, name) for name, field in c_type.fields]
        if c_type.kind == "primitive":
            if c_type.cname == "double":
                return self.random.choice([0, 0.5, 1, 2, -1, np.nan, np.inf])
            return self.random.random() < 0.5 if c_type.cname == "_Bool" else self.number(name)
        if c_type.kind == "function" or c_type.item.cname == "void":
            return ffi.NULL
        if c_type.item.cname.endswith("_s"):
            return self.handle(c_type)
        if c_type.kind == "pointer" and self.random.random() < (
            0.7 if "optional" in name else 0.03
        ):
            return ffi.NULL
        if c_type.item.cname == "char":
            word = self.random.choice(WORDS).encode()
            return word if c_type.kind == "array" else self.keep("char[]", word)
        items = [self.value(c_type.item, name) for _ in range(MOST if name.endswith("]") else 1)]
        if c_type.kind == "array":
            return items
        return self.keep(ffi.getctype(c_type.item, "[]"), items)

    def snapshot(self):
        values = [one.tobytes() for one in self.arrays]
        for tensor in self.tensors:
            try:
                values.append(tensor.numpy().tobytes())
                values.append(tensor.requires_grad and tensor.grad.numpy().tobytes())
            except fo.FTorchError as error:
                values.append(str(error))
        return values, fo.live_handles()

    def call(self, name):
        function = getattr(lib, name)
        types = ffi.typeof(function).args
        names = [declared.split()[-1].lstrip("*") for declared in DECLARED[name]]
        given = list(map(self.value, types, names, strict=False))
        before = self.snapshot()
        status = function(*given)
        if status != lib.FTORCH_OK:
            assert ffi.string(lib.ftorch_error_cause())
            assert self.snapshot() == before, name
            return False
        for c_type, argument in zip(types, given, strict=True):
            if c_type.cname.endswith("_s * * *"):  # lent, and followed by their count
                self.pool.extend(argument[0][i] for i in range(given[-1][0]))
            elif c_type.cname.endswith("_s * *") and argument:
                self.pool += list(argument)
        return True

    def close(self):
        self.random.shuffle(self.pool)
        for handle in self.pool:
            lib.ftorch_release(handle)


def test_random_arguments_never_crash_and_a_failure_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [name for name in DECLARED if not re.search(LEFT_OUT + "|_graph_begin", name)]
    names += ["ftorch_tensor_apply"] * 40 + ["ftorch_loss_apply", "ftorch_tensor_derive"] * 5
    succeeded = set()
    for seed in range(SEQUENCES):
        arguments = Arguments(seed)
        for name in arguments.random.choices(names, k=CALLS):
            succeeded |= {name} if arguments.call(name) else set()
            if arguments.random.random() < 0.05:
                lib.ftorch_release(arguments.random.choice(arguments.pool))
        arguments.close()
        assert fo.live_handles() == 0, seed
    assert len(succeeded) > len(set(names)) / 2
