"""A damaged file loads or gives an error. FTORCH_FUZZ_RUNS asks for a longer run."""

import contextlib
import os
import random

import numpy as np
import torch
from architectures import convolutional
from fuzzing import damage_archive, damage_safetensors

import ftorch_optim as fo

RUNS = int(os.environ.get("FTORCH_FUZZ_RUNS", "300"))


def survives(path, damage, use):
    whole, refused = path.read_bytes(), 0
    for seed in range(RUNS):
        path.write_bytes(damage(whole, random.Random(seed)))
        try:
            use()
        except fo.FTorchError:
            refused += 1
    return 0 < refused < RUNS


def open_and_run(path, x):
    model = fo.Model.load(path)
    model.summary()
    with contextlib.suppress(fo.FTorchError):
        model.save(path)
        model(fo.from_torch(x))


def test_exported_models(tmp_path):
    path, x = tmp_path / "model.pt2", torch.ones(2, 2, 6, 5)
    fo.export(convolutional(), x, path)
    assert survives(path, damage_archive, lambda: open_and_run(path, x))


def test_built_networks(tmp_path):
    path, x = tmp_path / "model.safetensors", torch.ones(2, 2, 5)
    model = fo.Sequential().add_conv(2, 3, [2], padding=[1]).add_batch_norm(3).add_flatten()
    model.add_linear(18, 2).add_layer_norm([2]).add_standardize([0, 1], [1, 2]).save(path)
    assert survives(path, damage_safetensors, lambda: open_and_run(path, x))


def test_checkpoints(tmp_path):
    path, x = tmp_path / "fit.safetensors", np.linspace(0, 1, 8)

    def fit(epochs):
        model = fo.perceptron([1, 2, 1])
        validation = {"validation_inputs": x, "validation_targets": x, "patience": 9}
        options = {"schedule": "plateau", "checkpoint": path, "progress": "none"}
        fo.fit(model, fo.Adam(model), x, x, epochs=epochs, **validation, **options)

    fit(2)
    assert survives(path, damage_safetensors, lambda: fit(3))
