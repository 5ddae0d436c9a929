import json
import re
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from rarefed_common.errors import RarefedError
from rarefed_lab.simulate import simulate
from tests.made_up import hospital, hospitals, job, odd_words, trained, trained_on_odd_words


def awkward_patients(ward="ward", **words):
    table = hospital(9, ward=ward, **words)
    table.loc[:3, "age"] = [np.nan, -1e9, 1e9, 0]
    table.loc[2:5, ward] = [None, "unheard of", None, "another"]
    return table


def check_against_predict(model, table, folder):
    model.save_onnx(folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    columns = session.get_modelmeta().custom_metadata_map
    inputs = {
        "numeric": table[json.loads(columns["numeric"])].to_numpy(float),
        "categorical": table[list(json.loads(columns["categorical"]))].fillna("").to_numpy(object),
    }
    given = {name: values for name, values in inputs.items() if values.size}
    probabilities, prediction = session.run(["probabilities", "prediction"], given)
    np.testing.assert_allclose(probabilities, model.predict_proba(table), rtol=1e-10)
    assert prediction.tolist() == model.predict(table).tolist()
    assert set(prediction) == set(model.classes)


def test_a_recalibrated_model_gives_the_same_answers(tmp_path):
    model = trained("imbalance.resampling=oversample").model
    check_against_predict(model, awkward_patients(), tmp_path)


@pytest.mark.parametrize("classes", [2, 3])
def test_any_names_and_number_of_classes(tmp_path, classes):
    patients = awkward_patients(**odd_words(classes))
    check_against_predict(trained_on_odd_words(classes).model, patients, tmp_path)


@pytest.mark.parametrize(
    "setting",
    [
        "data.numeric=[]",
        "data.categorical={}",
        'data.categorical.ward=["medical", "unused", "surgical"]',  # burns is now unlisted
    ],
)
def test_other_shapes_of_schema(tmp_path, setting):
    model = simulate(job(setting), hospitals()).model
    check_against_predict(model, awkward_patients(), tmp_path)


def test_the_documented_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "outputs.md").read_text()
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    trained().model.save_onnx("model.onnx")
    names = {"table": awkward_patients()}
    exec(code, names)
    assert names["prediction"].tolist() == trained().model.predict(names["table"]).tolist()


def test_without_onnx_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "rarefed_lab.onnx_export", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(RarefedError, match=r"rarefed\[onnx\]"):
        trained().model.save_onnx(tmp_path / "model.onnx")
