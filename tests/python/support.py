import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("FTORCH_BUILD", ROOT / "build/conda"))

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=needs_gpu)])


def run(*command, check=True, **options):
    if "ASAN_OPTIONS" in os.environ and Path(command[0]).is_relative_to(BUILD):
        options.setdefault("env", os.environ | {"ASAN_OPTIONS": "detect_leaks=1"})
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert not (check and done.returncode), f"{command}\n{done.stdout}{done.stderr}"
    return done


def as_array(value):
    return value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else np.asarray(value)


def assert_close(got, expected, tolerance=None):
    """Relative to the scale of `expected`: 1e-12 in real64 and 1e-5 in real32."""
    got, expected = as_array(got), as_array(expected)
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
    tolerance = tolerance or (1e-12 if got.dtype == np.float64 else 1e-5)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale)
