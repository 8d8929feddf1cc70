"""Sample buffers."""

import numpy as np
import pytest
from exchange import run_fortran, take_numbers
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_close

import ftorch_optim as fo


def everything(buffer):
    held = np.empty(buffer.size, np.int64)
    buffer.draw(held)
    return sorted(held)


@given(st.integers(1, 20), st.lists(st.integers(0, 30), min_size=1).filter(sum))
def test_how_samples_arrive_changes_nothing(capacity, counts):
    numbers = np.arange(sum(counts))
    ring, parts, whole = (fo.SampleBuffer(capacity, one, 1) for one in ("ring", None, None))
    for chunk in np.split(numbers, np.cumsum(counts)):
        ring.push(chunk)
        parts.push(chunk)
    whole.push(numbers)
    assert everything(ring) == list(numbers[-capacity:])
    assert everything(parts) == everything(whole)
    assert len(set(everything(whole))) == whole.size == min(capacity, whole.seen)


def test_a_reservoir_and_its_draws_are_uniform():
    kept, drawn, batch = [], [], np.empty(3, np.int64)
    for seed in range(1000):
        buffer = fo.SampleBuffer(10, seed=seed)
        buffer.push(np.arange(40))
        kept += everything(buffer)
    for _ in range(2000):
        buffer.draw(batch)
        drawn.append(np.searchsorted(kept[-10:], batch))
    for numbers in kept, *np.transpose(drawn):
        assert stats.chisquare(np.bincount(numbers)).pvalue > 1e-3


def test_statistics_are_of_each_channel_of_all_samples():
    x = np.random.default_rng(0).normal([[1e6], [5]], [[1], [0]], (50, 2, 3))
    buffer, batch, labels = fo.SampleBuffer(7, "ring"), fo.zeros((4, 2, 3), np.float64), np.empty(4)
    for begin in range(0, 50, 10):
        buffer.push(x[begin : begin + 10], np.arange(begin, begin + 10))
    mean, std = x.mean((0, 2)), x.std((0, 2))
    assert_close(buffer.input_mean, mean)
    assert_close(buffer.input_std, std, 1e-9)
    buffer.draw(batch, labels, normalize=True)
    assert_close(batch, (x[labels.astype(int)] - mean[:, None]) / [[std[0]], [1]], 1e-8)


def test_fortran_equals_python(tmp_path):
    x, y = np.split(np.random.default_rng(0).random((50, 5)), [3], 1)
    run_fortran("buffer", tmp_path, x=x, y=y)
    buffer, inputs, targets = fo.SampleBuffer(20, seed=2), np.empty((3, 4)), np.empty((2, 4), "f")
    buffer.push(x, y)
    buffer.draw(inputs, targets, normalize=True, samples_last=True)
    assert_close(take_numbers(tmp_path, "drawn"), np.r_[inputs.T.flat, targets.T.flat])
    statistics = np.r_[x.mean(0), x.std(0), y.mean(0), y.std(0)]
    assert_close(take_numbers(tmp_path, "statistics"), statistics)


def test_mistakes_change_nothing():
    buffer, twin, x = fo.SampleBuffer(9, seed=1), fo.SampleBuffer(9, seed=1), np.eye(5, 2)
    for one in buffer, twin:
        one.push(x, np.arange(5))
    batch = np.zeros((3, 2))
    for mistake, message in [
        (lambda: fo.SampleBuffer(0), "capacity must be at least 1"),
        (lambda: fo.SampleBuffer(1, "stack"), "reservoir or ring"),
        (lambda: fo.SampleBuffer(1).input_mean, "no samples yet"),
        (lambda: buffer.push(x), "earlier samples have targets"),
        (lambda: buffer.push(x, np.arange(4)), "5 inputs, but 4 targets"),
        (lambda: buffer.push(np.eye(5), np.arange(5)), r"shape \[5\], but earlier ones have \[2\]"),
        (lambda: buffer.push(x + np.inf, np.arange(5)), "1st sample of the inputs holds NaN"),
        (lambda: buffer.draw(np.zeros((6, 2))), "cannot draw 6 samples from a buffer that holds 5"),
        (lambda: buffer.draw(batch, np.zeros(4)), "shape"),
    ]:
        with pytest.raises(fo.ArgumentError, match=message):
            mistake()
    assert (buffer.seen, batch.any()) == (5, False)
    labels = np.zeros((2, 3))
    for one, row in zip((buffer, twin), labels, strict=True):
        one.draw(batch, row)
    assert_close(*labels)


@pytest.mark.parametrize("policy", ["ring", "reservoir"])
@pytest.mark.parametrize("count", [0, 5, 30])
def test_a_restored_buffer_goes_on_alike(policy, count):
    x = np.random.default_rng(0).random((60, 2))
    buffer, restored = fo.SampleBuffer(9, policy), fo.SampleBuffer(9, policy)
    buffer.push(x[:count], x[:count, 0])
    if count:
        buffer.draw(np.empty((3, 2)))
    saved = fo.checkpoint.to_bytes(buffer=buffer)
    with pytest.raises(fo.FileError, match=f"has a {policy} of 9 samples"):
        fo.checkpoint.load(saved, buffer=fo.SampleBuffer(8, policy))
    fo.checkpoint.load(saved, buffer=restored)
    batches, targets = np.empty((2, 4, 2)), np.empty((2, 4))
    for one, *drawn in zip((buffer, restored), batches, targets, strict=True):
        one.push(x[count:], x[count:, 0])
        one.draw(*drawn, normalize=True)
    np.testing.assert_equal((batches[0], targets[0]), (batches[1], targets[1]))
