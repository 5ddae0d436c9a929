import csv
import io

import numpy as np
import pytest

from rarefed_common.errors import RarefedError
from rarefed_lab.predict import as_text, write_predictions
from tests.made_up import ODD_CLASSES, hospital, odd_words, trained, trained_on_odd_words


def predictions(model, text, folder, keep=()):
    (folder / "new.csv").write_bytes(text.encode())
    out = io.StringIO(newline="")
    write_predictions(model, folder / "new.csv", out, keep)
    return list(csv.DictReader(io.StringIO(out.getvalue(), newline="")))


def test_every_row_gets_its_exact_probability_and_a_decision(tmp_path):
    model, table = trained().model, hospital(9).drop(columns="outcome")
    rows = predictions(model, table.to_csv(index=False), tmp_path)
    risks = model.predict_proba(table)[:, 1]
    assert list(rows[0]) == ["probability", "prediction"]
    assert [float(row["probability"]) for row in rows] == risks.tolist()
    expected = np.where(risks >= model.threshold, "died", "lived").tolist()
    assert [row["prediction"] for row in rows] == expected
    assert set(expected) == {"died", "lived"}


def test_kept_columns_stay_with_their_rows(tmp_path):
    text = (
        "Ward round\n\nID;Age;pulse;ward;outcome\n007;90,5;80;burns;\n\n"
        ';20;80;medical;unknown\n=cmd;;;;\n"a\rb";90,5;80; BURNS;died\n'
    )
    rows = predictions(trained().model, text, tmp_path, keep=["id"])
    assert [row["id"] for row in rows] == ["007", "", "'=cmd", "a\nb"]
    first, young, unknown, last = (float(row["probability"]) for row in rows)
    assert first == pytest.approx(last)
    assert last > unknown > young


@pytest.mark.parametrize("keep", [["age", "AGE"], ["prediction"]])
def test_two_columns_of_one_name_are_refused(tmp_path, keep):
    with pytest.raises(RarefedError, match="two columns"):
        predictions(trained().model, "age,pulse,ward,prediction\n1,2,burns,x\n", tmp_path, keep)


def test_many_classes_get_a_column_each_and_stay_text(tmp_path):
    table = hospital(9, **odd_words(3))
    rows = predictions(trained_on_odd_words(3).model, table.to_csv(index=False), tmp_path)
    shown = ["'=1+1", ODD_CLASSES[1], "'" + ODD_CLASSES[2]]
    for row in rows:
        chances = [float(row[f"probability_{name}"]) for name in ODD_CLASSES]
        assert sum(chances) == pytest.approx(1)
        assert float(row["probability"]) == max(chances)
        assert row["prediction"] == shown[np.argmax(chances)]


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\n=x", "  =x", "-"])
def test_a_formula_becomes_text(cell):
    assert as_text(cell) == "'" + cell


@pytest.mark.parametrize("cell", ["", "died", "<30", "-1", "+0.5", "-1,5", "-1e-3", "a=b"])
def test_other_cells_are_left_alone(cell):
    assert as_text(cell) == cell
