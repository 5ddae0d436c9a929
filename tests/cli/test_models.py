import os
import subprocess
import sys

import onnx
import pytest

from tests.made_up import ODD_CLASSES, hospital, odd_words, trained_on_odd_words
from tests.process_federation import rarefed


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    trained_on_odd_words(3).model.save(folder / "model")
    hospital(9, rows=5000, **odd_words(3)).to_csv(folder / "new.csv", index=False)
    return folder


def test_predict_prints_utf_8_whatever_the_terminal(folder):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = rarefed("predict", "model", "new.csv", cwd=folder, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"probability,prediction,probability_{ODD_CLASSES[0]},")
    assert len(done.stdout.splitlines()) == 5001
    assert "é" in done.stdout


def test_predict_ends_quietly_when_its_reader_does(folder):
    command = [sys.executable, "-m", "rarefed", "predict", "model", "new.csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        assert process.stdout.readline().startswith(b"probability")
        process.stdout.close()
        assert process.stderr.read() == b""


def test_onnx_writes_a_valid_graph(folder):
    assert rarefed("onnx", "model", "--out", "new/risk.onnx", cwd=folder).returncode == 0
    onnx.checker.check_model(folder / "new" / "risk.onnx")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["predict", ".", "new.csv"], "Name the `model` folder"),
        (["predict", "model", "absent.csv"], "absent.csv does not exist"),
        (["predict", "model", "new.csv", "--keep", "id"], "no column 'id'"),
        (["onnx", "model", "--out", "model"], "is a folder"),
    ],
)
def test_a_mistake_is_a_short_message_and_no_output(folder, arguments, words):
    done = rarefed(*arguments, cwd=folder)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr
    assert len(done.stderr.splitlines()) <= 2
