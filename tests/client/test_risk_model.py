import json

import numpy as np
import pytest
import safetensors.numpy

from rarefed_client.records import Records
from rarefed_client.risk_model import RiskModel
from rarefed_common.errors import RarefedError
from tests.client.learning.federations import federate, hospital, hospitals, take


@pytest.fixture(scope="module")
def model():
    return federate(hospitals(), "training.rounds=5").fitted.model


@pytest.fixture
def folder(model, tmp_path):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def test_a_saved_model_predicts_exactly_the_same(model, folder):
    loaded, records = RiskModel.load(folder), hospital(300, seed=7)
    assert np.array_equal(loaded.probabilities(records), model.probabilities(records))
    assert (loaded.schema, loaded.threshold) == (model.schema, model.threshold)


def test_the_files_are_enough_to_compute_a_risk_by_hand(model, folder):
    saved = json.loads((folder / "model.json").read_text())
    tensors = safetensors.numpy.load_file(folder / "weights.safetensors")
    age, lactate, _ = saved["preprocessing"]["numeric"]
    imputed = (lactate["median"] - lactate["low"]) / (lactate["high"] - lactate["low"])
    odds = tensors["weight"][0] @ [1, imputed, 1, 0, 0, 1] + tensors["bias"][0]
    odds = saved["calibration"]["slope"] * odds + saved["calibration"]["intercepts"][1]
    patient = Records(np.array([[age["high"] + 50, np.nan, 1]]), np.array([[2]], np.int16))
    assert model.probabilities(patient)[0, 1] == pytest.approx(1 / (1 + np.exp(-odds)))


def test_the_threshold_itself_is_a_yes(model):
    risks = np.array([np.nextafter(model.threshold, 0), model.threshold])
    assert model.decide(np.column_stack([1 - risks, risks])).tolist() == [0, 1]


def test_no_rows_give_no_predictions(model):
    assert model.probabilities(take(hospital(5, seed=0), slice(0))).shape == (0, 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"kind": "forest"}, "damaged: kind"),
        ({"threshold": 7}, "damaged: threshold"),
        ({"threshold": None}, "do not fit together"),
        ({"preprocessing": {"numeric": [], "categorical": []}}, "do not fit together"),
    ],
)
def test_an_altered_description_is_refused(folder, change, message):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(RarefedError, match=message):
        RiskModel.load(folder)


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_a_cut_or_missing_file_is_named(folder, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:40])
    with pytest.raises(RarefedError, match=f"{name} is damaged"):
        RiskModel.load(folder)
    (folder / name).unlink()
    with pytest.raises(RarefedError, match=f"{name}: No such file"):
        RiskModel.load(folder)
