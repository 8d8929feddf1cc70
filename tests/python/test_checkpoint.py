import json
import resource
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.torch
import torch
import torchscript
import training
from hypothesis import given, settings
from hypothesis import strategies as st
from support import BUILD, ROOT, assert_close, run
from torch import nn
from training import OPTIMIZERS, SCHEDULES, STEADY, first, make_optimizer, network, train_module

import ftorch_optim as fo
from ftorch_optim import checkpoint, cli, convert

TRAINERS = {
    "fortran": training.train_network_in_fortran,
    "mirror": training.train_network_in_mirror,
}
ADAM = ("Adam", {"lr": 0.1})
CASES = [
    *((optimizer, first(SCHEDULES)[0]) for optimizer in first(OPTIMIZERS)),
    *((ADAM, schedule) for schedule in first(SCHEDULES)),
]
STOPS = (7, 12)  # an odd pass is in the middle of an accumulation
LAST = 24
FIXTURE = ROOT / "tests/fixtures/checkpoint_v1.safetensors"


@pytest.fixture
def script(tmp_path):
    torchscript.script(network()).save(tmp_path / "network.pt")
    return tmp_path / "network.pt"


def resume_each(script):
    fo.set_num_threads(1)
    for index, case in enumerate(CASES):
        for language, train in TRAINERS.items():
            for stop in STOPS:
                path = script.with_name(f"{index}-{language}-{stop}")
                train(*case, script, path, path, LAST)


def test_a_new_process_continues_bit_for_bit(script):
    for index, case in enumerate(CASES):
        for language, train in TRAINERS.items():
            for stop in (*STOPS, LAST):
                fo.manual_seed(5)
                train(*case, script, None, script.with_name(f"{index}-{language}-{stop}"), stop)
    command = f"from pathlib import *; import test_checkpoint as t; t.resume_each({script!r})"
    run(sys.executable, "-c", command, cwd=ROOT / "tests/python")
    for index, case in enumerate(CASES):
        results = [path.read_bytes() for path in script.parent.glob(f"{index}-*")]
        assert len(results) == 6
        assert len(set(results)) == 1, case


def command_line(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["ftorch-optim", *map(str, arguments)])
    cli.main()


@pytest.mark.parametrize("optimizer", first(OPTIMIZERS), ids=lambda row: row[0])
def test_training_moves_between_fortran_and_pytorch(optimizer, script, monkeypatch):
    ours, theirs = script.with_name("run.safetensors"), script.with_name("run.pt")
    with training.default_dtype(torch.float64):
        expected = network()
        torchscript.script(expected).save(script)
        torch.manual_seed(5)
        train_module(
            expected, make_optimizer(torch.optim, expected.parameters(), *optimizer), range(1, 31)
        )

        fo.manual_seed(5)
        training.train_network_in_fortran(optimizer, STEADY, script, None, ours, 10)
        command_line(monkeypatch, "convert", ours, theirs)
        saved, module = torch.load(theirs), network()
        resumed = getattr(torch.optim, optimizer[0])(module.parameters())
        module.load_state_dict(saved["model"])
        resumed.load_state_dict(saved["optimizer"])
        torch.set_rng_state(saved["rng_state"])
        train_module(module, resumed, range(saved["step"] + 1, 21))

    parts = {"model_state_dict": module.state_dict(), "optimizer": resumed.state_dict()}
    torch.save(parts | {"step": 20, "rng_state": torch.get_rng_state()}, theirs)
    extras = {k: x for k, x in checkpoint.read(ours).items() if k.startswith(("ema", "sched"))}
    command_line(monkeypatch, "convert", theirs, ours)
    checkpoint.write(ours, checkpoint.read(ours) | extras)  # the driver also loads these two
    fo.manual_seed(99)
    training.train_network_in_fortran((optimizer[0], {}), STEADY, script, ours, ours, 30)
    for name, value in convert.to_state_dicts(ours)["model"].items():
        assert_close(value, expected.state_dict()[name], 1e-10)


def test_groups_and_lone_optimizers_pass_through_pytorch(tmp_path):
    def construct(rate):
        arrays = np.ones(2), np.ones((2, 3), order="F")
        optimizer = fo.SGD(arrays[0], rate, momentum=0.5)
        optimizer.add_param_group(tree := fo.Tree(arrays[1]), learning_rate=2 * rate)
        return optimizer, tree["0"], arrays[1]

    (saved, p, array), (loaded, q, copy) = construct(0.1), construct(0.7)
    p.set_gradient(np.arange(6.0).reshape(2, 3))
    saved.step()
    checkpoint.save(tmp_path / "a", optim=saved)
    parts = convert.to_state_dicts(tmp_path / "a")
    assert [group["lr"] for group in parts["optimizer"]["param_groups"]] == [0.1, 0.2]
    convert.from_state_dicts(tmp_path / "b", **parts)
    checkpoint.load(tmp_path / "b", optim=loaded)
    assert loaded.get_learning_rate(1) == 0.2
    assert_close(copy, array)
    assert_close(loaded.get_state(q, "momentum_buffer"), saved.get_state(p, "momentum_buffer"))
    convert.from_state_dicts(tmp_path / "c", optimizer=parts["optimizer"])
    with pytest.raises(fo.FileError, match="load it together with the model"):
        checkpoint.load(tmp_path / "c", optim=loaded)


def test_version_1_stays_readable(script):
    """The fixture is pass 7 of this training. Passes that follow it are held to PyTorch."""
    target = script.with_name("resumed")
    training.train_network_in_mirror(ADAM, first(SCHEDULES)[0], script, FIXTURE, target, 20)
    saved, module = convert.to_state_dicts(FIXTURE), network()
    optimizer = torch.optim.Adam(module.parameters())
    module.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    for position, parameter in enumerate(module.parameters()):
        parameter.grad = checkpoint.read(FIXTURE)[f"optim.gradient.{position}"]
    schedule = torch.optim.lr_scheduler.StepLR(optimizer, **first(SCHEDULES)[0][1])
    schedule.last_epoch = 3
    torch.set_rng_state(saved["rng_state"])
    for number in range(saved["step"] + 1, 21):
        train_module(module, optimizer, [number])
        if number % 2 == 0:
            schedule.step()
    for name, value in convert.to_state_dicts(target)["model"].items():
        assert_close(value, module.state_dict()[name], 1e-10)


class Run:
    """A small run in mid-training, and its checkpoint."""

    def __init__(self, seed, width=3, algorithm=fo.Adam, dtype=torch.float32):
        torch.manual_seed(seed)
        self.module = nn.Sequential(nn.Linear(2, width), nn.BatchNorm1d(width)).to(dtype)
        self.array = np.full((2, 3), float(seed))
        optimizer = algorithm(self.module)
        scheduler = fo.ExponentialLR(optimizer, 0.5)
        self.parts = {"model": self.module, "optim": optimizer, "scheduler": scheduler}
        self.parts["tree"] = {"field": self.array}
        for _ in range(seed):
            self.module(torch.randn(4, 2, dtype=dtype)).pow(3).sum().backward()
            optimizer.step()
            scheduler.step()
        self.bytes = checkpoint.to_bytes(**self.parts)

    def refuses(self, source, message=None, **changed):
        before = checkpoint.to_bytes(**self.parts)
        with pytest.raises(fo.FTorchError if message is None else fo.FileError, match=message):
            checkpoint.load(source, **self.parts | changed)
        assert checkpoint.to_bytes(**self.parts) == before


def test_the_file_is_safetensors_with_a_crc(tmp_path):
    saved = Run(1)
    checkpoint.save(tmp_path / "a", **saved.parts)
    assert (tmp_path / "a").read_bytes() == saved.bytes
    tensors = safetensors.torch.load(saved.bytes)
    assert tensors.pop("checksum").numpy().view("<u4") == zlib.crc32(saved.bytes[:-4])
    assert tensors.keys() == checkpoint.read(tmp_path / "a").keys()
    for name, value in saved.module.state_dict().items():
        assert torch.equal(tensors[f"model.{name}"], value)
    loaded = Run(2)
    assert checkpoint.load(saved.bytes, **loaded.parts) is None
    assert checkpoint.to_bytes(**loaded.parts) == saved.bytes


def test_arrays_are_restored_in_place_whatever_their_strides():
    original, memory = np.arange(12.0).reshape(3, 4), np.zeros((8, 3))
    saved = checkpoint.to_bytes(tree={"a": original, "n": np.array(3, np.int16)}, step=-(2**40))
    section, number = memory[::-2].T, np.array(0, np.int16)
    assert checkpoint.load(saved, tree={"n": number, "a": section}) == -(2**40)
    assert (section.tolist(), number, memory[::2].any()) == (original.tolist(), 3, False)


def test_bounds_freezing_and_swapped_averages_are_restored():
    def construct():
        tree = fo.Tree([np.ones(2), np.ones(2)])
        return tree, {"optim": fo.SGD(tree, 1.0), "ema": fo.EMA(tree, 0.5)}

    (tree, parts), (other, loaded) = construct(), construct()
    parts["ema"].update()
    parts["optim"].set_bounds(tree["0"], lower=2)
    tree["1"].requires_grad = False
    parts["ema"].swap()
    parts["optim"].set_bounds(tree["0"], lower=0.5)
    checkpoint.load(checkpoint.to_bytes(**parts), **loaded)
    loaded["ema"].swap()
    other["0"].set_gradient(np.array([1.0, 9.0]))
    loaded["optim"].step()
    assert (other["0"].numpy().tolist(), other["1"].requires_grad) == ([1, 0.5], False)


def test_the_random_state_comes_back_only_with_an_optimizer():
    saved = Run(1)
    expected = torch.rand(1)
    checkpoint.load(saved.bytes, model=saved.module)
    assert torch.rand(1) != expected
    for options in ({"optim": saved.parts["optim"]}, {"restore_random": True}):
        checkpoint.load(saved.bytes, model=saved.module, **options)
        assert torch.rand(1) == expected


def test_a_mismatch_is_named_and_changes_nothing():
    target, saved = Run(1), Run(2)
    target.refuses(Run(2, width=4).bytes, r"'model.0.weight' as float32 \[4, 2\], but here")
    target.refuses(Run(2, dtype=torch.float64).bytes, "as float64")
    target.refuses(Run(2, algorithm=fo.AdamW).bytes, "is of AdamW, but the optimizer is Adam")
    target.refuses(
        saved.bytes, "has 'model.1.bias', but here there is none", model=target.module[:1]
    )
    target.refuses(saved.bytes, "has no 'tree.other'", tree={"other": target.array})
    target.refuses(saved.bytes, "has 0 moving averages", ema=fo.EMA(target.module))
    target.refuses(checkpoint.to_bytes(model=saved.module), "holds no optimizer", tree=None)
    backwards = fo.Adam([list(target.module.parameters())[i] for i in (0, 2, 1, 3)])
    target.refuses(saved.bytes, "2nd parameter, but here", optim=backwards, scheduler=None)
    steps = fo.StepLR(target.parts["optim"], 3)
    target.refuses(saved.bytes, "is of ExponentialLR, but", scheduler=steps)
    target.refuses(saved.bytes, optim=None)
    target.refuses(saved.bytes, tree={"field": fo.from_array(np.broadcast_to(1.0, (2, 3)))})


def test_every_truncation_and_flipped_bit_is_noticed(tmp_path):
    target, content = Run(1), Run(2).bytes
    random = np.random.default_rng(0)
    for length in [*range(1, 12), *random.integers(12, len(content), 40), len(content) - 1]:
        target.refuses(content[:length], "is truncated")
    target.refuses(content + b"\0", "is damaged")
    for bit in [*range(80), *random.integers(0, 8 * len(content), 400), 8 * len(content) - 1]:
        damaged = bytearray(content)
        damaged[bit // 8] ^= 1 << bit % 8
        (tmp_path / "a").write_bytes(damaged)
        target.refuses(tmp_path / "a", "damaged|truncated|not a checkpoint|version|mark it")


def with_header(content, rewrite):
    """The file with another header and a checksum to match."""
    end = 8 + int.from_bytes(content[:8], "little")
    header = rewrite(content[8:end].decode()).encode()
    body = len(header).to_bytes(8, "little") + header + content[end:-4]
    return body + zlib.crc32(body).to_bytes(4, "little")


def with_field(content, name, field, value):
    def rewrite(text):
        header = json.loads(text)
        header[name][field] = value
        return json.dumps(header)

    return with_header(content, rewrite)


def test_a_lying_header_is_refused():
    target, content = Run(1), Run(2).bytes
    checkpoint.load(with_field(content, "tree.field", "dtype", "F64"), **Run(1).parts)
    for field, value, message in [
        ("shape", [2**40, 2**40], "disagree"),
        ("shape", [2**61 + 6], "disagree"),
        ("shape", [1] * 99 + [6], "disagree"),
        ("shape", [-2, -3], "cannot be parsed"),
        ("shape", [10**30], "cannot be parsed"),
        ("shape", [3, 2], r"as float64 \[3, 2\]"),
        ("data_offsets", [0, 48], "disagree"),
        ("data_offsets", [], "disagree"),
        ("dtype", "F128", "unknown dtype 'F128'"),
    ]:
        target.refuses(with_field(content, "tree.field", field, value), message)
    target.refuses(with_field(content, "__metadata__", "version", "2"), "format version '2'")
    many = 300_000
    for text in ('{"a":' * many, '{"a":[1]' + "[0]" * many, '{"a":' + "-" * many, "{}" * many):
        target.refuses(with_header(content, lambda _, text=text: text), "cannot be parsed")
    target.refuses((2**62).to_bytes(8, "little") + content[8:], "the limit is")


@settings(max_examples=300)
@given(st.data())
def test_rewritten_headers_load_or_are_refused(data):
    saved = checkpoint.to_bytes(tree={"a": np.ones((2, 0)), "b": np.ones(3)}, step=1)
    start, length = data.draw(st.integers(1, 330)), data.draw(st.integers(0, 4))
    inserted = data.draw(st.text('{}[]",:019\\ a\n', max_size=4))
    content = with_header(saved, lambda text: text[:start] + inserted + text[start + length :])
    array = np.zeros(3)
    try:
        checkpoint.load(content, tree={"a": np.ones((2, 0)), "b": array})
    except fo.FileError:
        assert not array.any()
    else:
        assert array.all()


@given(st.text(st.characters(min_codepoint=32, exclude_categories=["Cs"]), min_size=1))
def test_names_stay_text(name):
    saved = checkpoint.to_bytes(tree={name: np.ones(1)})
    assert f"tree.{name}" in safetensors.torch.load(saved)
    checkpoint.load(saved, tree={name: (array := np.zeros(1))})
    assert array == 1


@pytest.mark.parametrize("name", ["a\nb", "caf\udce9"])
def test_names_that_are_not_text(name):
    with pytest.raises(fo.ArgumentError, match="must be UTF-8 text"):
        checkpoint.to_bytes(tree={name: np.ones(1)})


def test_other_kinds_of_file(tmp_path, monkeypatch):
    target, path = Run(1), tmp_path / "other"
    for is_zip in (False, True):
        torch.save(Run(2).module.state_dict(), path, _use_new_zipfile_serialization=is_zip)
        target.refuses(path, "ftorch-optim convert")
    command_line(monkeypatch, "convert", path, tmp_path / "converted")
    checkpoint.load(tmp_path / "converted", model=target.module)
    assert torch.equal(target.module[0].weight, Run(2).module[0].weight)
    torch.save(target.module, path)  # a pickled object, which would run code
    with pytest.raises(SystemExit, match="neither a checkpoint nor"):
        command_line(monkeypatch, "convert", path, tmp_path / "converted")
    target.refuses(safetensors.torch.save({"a": torch.ones(1)}), "doesn't mark it as a checkpoint")
    target.refuses(tmp_path / "absent", "No such file")
    target.refuses(tmp_path, "not a regular file")


def test_a_full_disk_leaves_the_old_file(tmp_path):
    path, limits = tmp_path / "a", resource.getrlimit(resource.RLIMIT_FSIZE)
    checkpoint.save(path, step=1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(fo.FileError, match=r"cannot write '.*': File too large"):
            checkpoint.save(path, step=2, tree=np.ones(10_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (checkpoint.load(path), list(tmp_path.iterdir())) == (1, [path])


KILL_DURING_SAVES = """
import itertools, os, random, signal, sys, time
import numpy as np, ftorch_optim as fo
fo.set_num_threads(1)
random.seed(0)
path, array, steps = sys.argv[1], np.zeros(50_000), set()
fo.checkpoint.save(path, tree=array, step=0)
for kill in range(200):
    started, signal_started = os.pipe()
    if (child := os.fork()) == 0:
        for step in itertools.count(kill * 10_000):
            array[:] = step
            os.write(signal_started, b"x")
            fo.checkpoint.save(path, tree=array, step=step)
    os.read(started, 1)
    time.sleep(random.uniform(0, 0.01))
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    os.close(started), os.close(signal_started)
    steps.add(step := fo.checkpoint.load(path, tree=array))
    assert (array == step).all()
print(kill + 1, len(steps))
"""


def test_threads_may_save_to_one_file(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda step: checkpoint.save(tmp_path / "a", step=step), range(100)))
    assert checkpoint.load(tmp_path / "a") in range(100)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_kill_during_save_leaves_a_whole_checkpoint(tmp_path):
    printed = run(sys.executable, "-c", KILL_DURING_SAVES, tmp_path / "a").stdout
    kills, different_steps = map(int, printed.split())
    assert (kills, different_steps > 1) == (200, True)


def test_stop_and_resume_example(tmp_path):
    program = BUILD / "examples/stop_and_resume"
    unbroken = run(program, "2500", cwd=tmp_path).stdout
    (tmp_path / "job.safetensors").unlink()
    runs = [run(program, cwd=tmp_path).stdout for _ in range(3)]
    assert [printed.split()[0] for printed in runs] == ["stopped", "stopped", "finished"]
    assert runs[-1] == unbroken
    assert_close(np.array(unbroken.split()[-2:], float), np.array([0.3, 1.5]), 1e-3)
