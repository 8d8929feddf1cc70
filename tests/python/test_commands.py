"""The `ftorch-optim` command."""

import sys

import numpy as np
import pytest
import torch
from architectures import perceptron
from support import ROOT, assert_close

import ftorch_optim as fo
from ftorch_optim import cli
from ftorch_optim._commands.plot import read_log


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["ftorch-optim", *arguments])
        cli.main()
        return capsys.readouterr().out

    return command


def test_export_and_inspect(command):
    net, x = perceptron().eval(), torch.randn(7, 3)
    torch.save(net.state_dict(), "weights.pt")
    source = f"{ROOT}/tests/python/architectures.py:perceptron"
    command("export", source, "a.pt2", "--input", "1,3", "--weights", "weights.pt")
    assert_close(fo.predict(fo.Model.load("a.pt2"), x.numpy(), 3), net(x))
    assert "44 parameters" in command("inspect", "a.pt2")
    for arguments, message in [
        (("architectures:absent", "b.pt2", "--input=1,3"), "no nn.Module"),
        (("architectures", "b.pt2", "--input=1,3"), "FILE.py:NAME"),
        ((source, "b.pt2", "--input=1x3"), "written as 32,8"),
        ((source, "b.pt2", "--input=1,3", "--weights=a.pt2"), "cannot use a.pt2"),
        ((source, "weights.pt", "--input=1,3", "--weights=weights.pt"), "target is the source"),
    ]:
        with pytest.raises(SystemExit, match=message):
            command("export", *arguments)


def test_inspect_and_plot_what_fit_writes(command, tmp_path):
    model, x, log = fo.perceptron([1, 1]), np.linspace(0, 1, 9), tmp_path / "$a^$.csv"
    checks = {"validation_inputs": x, "validation_targets": x}
    history = fo.fit(
        model, fo.Adam(model), x, x, epochs=3, checkpoint="fit", log_file=log, **checks
    )
    model.save("model")
    assert "Network of 1 layer: linear" in command("inspect", "model")
    assert ["optim.algorithm", "Adam"] in map(str.split, command("inspect", "fit").splitlines())

    resaved = tmp_path / "resaved.csv"
    resaved.write_text(log.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    assert read_log(resaved) == read_log(log)
    assert list(read_log(log)["validation_loss"].values()) == history.validation_loss
    command("plot", log.name, resaved.name)
    assert log.with_suffix(".png").read_bytes().startswith(b"\x89PNG")
    for content, message in [
        (b"epoch;loss\n1;2", "separated by commas"),
        (b"epoch,loss\n1,x", "line 2"),
        ("epoch,loss".encode("utf-16"), "not UTF-8"),
        (b"epoch,loss\n", "no epochs"),
    ]:
        resaved.write_bytes(content)
        with pytest.raises(SystemExit, match=message):
            command("plot", resaved.name)


def test_doctor(command, monkeypatch):
    assert command("doctor").endswith("Nothing is wrong.\n")
    monkeypatch.setenv("FC", "absent-compiler")
    with pytest.raises(SystemExit, match="absent-compiler is not on the PATH"):
        command("doctor")
