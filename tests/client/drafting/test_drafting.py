import tomllib

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_client.drafting import Wishes, draft_job
from rarefed_client.drafting.columns import LEVEL_CAP
from rarefed_client.tables import read_records
from rarefed_common.errors import DataError
from rarefed_common.job import Job, make_job

ROWS = 600
random = np.random.default_rng(0)
DIED = (random.random(ROWS) < 0.15).astype(int)
AGE = random.integers(20, 90, ROWS)


def pick(*values):
    return np.random.default_rng(1).choice(np.array(values, object), ROWS)


def patients(**columns):
    return pd.DataFrame({"age": AGE, "died": DIED} | columns)


def draft(*frames, **wishes):
    """The draft, once its text has proved to load as the same job and to fit its own data."""
    result = draft_job(frames, Wishes("died", **wishes))
    assert make_job(tomllib.loads(result.text)) == result.job
    for frame in frames:
        read_records(frame, result.job.data)
    return result


def test_the_settings_shown_are_the_defaults():
    result = draft(patients())
    assert result.job == Job(name="died", data=result.job.data)
    assert {"training", "imbalance"} <= set(tomllib.loads(result.text))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("x", pick(*range(18, 89), "> 89")),
        ("x", pick("1,5", "2,25", "?")),
        ("x", pick(0, 1)),
        ("x", random.integers(20_000, 900_000, ROWS)),
        ("num_procedures", pick(0, 1, 2, 3)),
        ("steroid", pick(0, 5, 10)),
        ("gp_visits", pick(0, 1, 2)),
    ],
)
def test_quantities_are_numeric(name, cells):
    assert name in draft(patients(**{name: cells})).job.data.numeric


@pytest.mark.parametrize(
    ("name", "cells", "levels"),
    [
        ("x", pick("None", ">7", ">8", "Norm", "?"), (">7", ">8", "None", "Norm")),
        ("x", pick("None", "1", "2"), ("1", "2", "None")),
        ("x", pick("038", "038", "428", "410"), ("038", "410", "428")),
        ("x", pick("Y", "Y", "Y", "yes", "N"), ("N", "Y")),
        ("x", pick("Male", "Male", "Male", " MALE", "Female"), ("Female", "Male")),
        ("admission_type_id", pick(1, 2, 10), ("1", "2", "10")),
        ("icd9", pick(250.83, 428), ("250.83", "428")),
        ("drug_name", pick("aspirin", "heparin"), ("aspirin", "heparin")),
        ("x", pick("Black", "Brown", "White"), ("Black", "Brown", "White")),
        ("mobile", pick("yes", "no"), ("no", "yes")),
    ],
)
def test_levels_and_codes_are_categorical(name, cells, levels):
    assert draft(patients(**{name: cells})).job.data.categorical == {name: levels}


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("x", np.arange(ROWS) * 7, "identifier"),
        ("x", random.permutation(ROWS), "identifier"),
        ("x", random.integers(10**7, 10**8, ROWS), "identifier"),
        ("x", [f"T {i}" if i % 4 == 0 else f"{i * 31}" for i in range(ROWS)], "identifier"),
        ("zip", pick(10001, 10002, 10003), "identifies people"),
        ("x", pick("2020-01-31", "2021-02-01 10:00"), "dates"),
        ("x", pick("31/01/2020", "1 Feb 2020"), "dates"),
        ("admit_date", pick(43831, 43832, 43833), "dates"),
        ("x", pick("he fell at home and was found on the floor", "a b c d e f g h"), "free text"),
        ("x", "No", "constant"),
        ("x", 5.0, "constant"),
        ("x", None, "constant"),
        ("x", ["Up"] * 3 + ["No"] * (ROWS - 3), "nearly constant"),
        ("x", np.where(DIED, "Morgue", "Home"), "alone gives the outcome away"),
        ("x", np.where(DIED, AGE, np.nan), "alone gives the outcome away"),
    ],
)
def test_what_is_no_feature_is_left_out_with_the_reason(name, cells, reason):
    result = draft(patients(**{name: cells}))
    assert result.job.data.features == ("age",)
    assert f"#   {name}: {reason}" in result.text


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("patient_name", [f"Zed Quux{i // 20}" for i in range(ROWS)]),
        ("attending", pick("Quux", "Okafor")),
        ("x", pick("Quux", "Patel", "SMITH", "Okafor")),
        ("x", pick("Dr Quux", "Dr Okafor")),
        ("x", pick("Quux, John", "Okafor, Ngozi")),
        ("x", [f"Zed Quux{chr(97 + i % 25)}" for i in range(ROWS)]),
        ("x", [f"quux{i}" for i in range(ROWS)]),
        ("x", ["Quux syndrome"] * 9 + list(pick("a", "b")[9:])),
        ("died", ["Quux"] * 2 + list(pick("1", "home", "rehab")[2:])),
    ],
)
def test_no_name_or_rare_value_gets_into_the_job(name, cells):
    assert "quux" not in draft(patients(**{name: cells}), positive=["1"]).text.lower()


def test_a_level_is_rare_if_few_patients_have_it_however_many_rows():
    frame = patients(patient_nbr=np.arange(ROWS) // 15, x=["Quux"] * 30 + list(pick("a", "b")[30:]))
    schema = draft(frame).job.data
    assert (schema.patient_id, schema.categorical) == ("patient_nbr", {"x": ("a", "b")})
    assert "Quux" not in draft(frame, keep=["x"]).text


def test_many_codes_are_capped_at_the_most_frequent():
    codes = [f"V{code}" for code in range(45) for _ in range(15 if code >= 15 else 10)]
    levels = draft(patients(diag=codes)).job.data.categorical["diag"]
    assert set(levels) == {f"V{code}" for code in range(45 - LEVEL_CAP, 45)}


def test_a_partial_leak_is_flagged_and_an_honest_predictor_is_not():
    result = draft(
        patients(
            icu_status=np.where(DIED & (AGE % 2), "Expired", "Alive"),
            lactate=DIED + np.random.default_rng(2).normal(size=ROWS),
        )
    )
    flagged = [line for line in result.text.splitlines() if "LEAK" in line]
    assert len(flagged) == 1 and flagged[0].startswith("icu_status")
    assert "Possible leak: 'icu_status'" in result.notes[-1]


def test_the_users_wishes_win():
    frame = patients(leak=DIED, cp=pick(1, 2), ward_id=pick(1, 2), junk=AGE)
    wishes = {"keep": ["LEAK"], "categorical": ["cp"], "numeric": ["ward_id"], "drop": ["junk"]}
    schema = draft(frame, **wishes).job.data
    assert (schema.numeric, list(schema.categorical)) == (("age", "leak", "ward_id"), ["cp"])
    assert draft(frame, features=["cp"]).job.data.features == ("cp",)


def test_several_files_are_pooled_by_name():
    first = patients(site="A", unit=pick("icu", "ward"), extra=AGE)
    second = patients(site="B", unit=pick("ward", "burns"), died="no").rename(columns=str.upper)
    result = draft(first, second)
    assert result.job.data.categorical == {"unit": ("burns", "icu", "ward")}
    assert "extra: not in every file" in result.text and "only names the site" in result.text


@pytest.mark.parametrize(
    ("cells", "positive", "classes", "expected"),
    [
        (["1.0", "1.0", "0.0"], [], ("0", "1"), [1, 1, 0]),
        (["Expired", "Expired", "Alive"], [], ("Alive", "Expired"), [1, 1, 0]),
        (["b", "b", "a"], [], ("b", "a"), [0, 0, 1]),
        (["yes", "no", "no"], ["0"], ("yes", "no"), [0, 1, 1]),
        (["c", "a", "b"], [], ("a", "b", "c"), [2, 0, 1]),
        (["NO", ">30", "<30"], ["<30"], ("not <30", "<30"), [0, 0, 1]),
        ([0, 1, 4], [">0"], ("not > 0", "> 0"), [0, 1, 1]),
        ([0, 1, 4], ["1,4"], ("0", "1 or 4"), [0, 1, 1]),
        (["a, b", "a", "c"], ["a, b"], ("not a, b", "a, b"), [1, 0, 0]),
    ],
)
def test_classes(cells, positive, classes, expected):
    frame = patients(died=cells * (ROWS // 3))
    schema = draft(frame, positive=positive).job.data
    assert schema.classes == classes
    assert read_records(frame, schema).labels[:3].tolist() == expected


@pytest.mark.parametrize(
    ("frames", "wishes", "cause"),
    [
        ([patients(died=1)], {}, "only the value '1'"),
        ([patients(died=AGE + 0.5)], {}, "make two classes with a comparison"),
        ([patients(died=["Expird", *pick("Alive", "Expired")[1:]])], {}, "row 1: 'Expird'"),
        ([patients()], {"positive": ["dead"]}, "has no such value"),
        ([patients()], {"positive": [">5"]}, "Every row's label is"),
        ([patients(), patients(died=pick("Alive", "Dead"))], {"positive": ["1"]}, "unlike the"),
        ([patients()], {"drop": ["agee"]}, "--drop: no column 'agee'"),
        ([patients()], {"drop": ["age"]}, "No column is left"),
        ([patients()], {"drop": ["age"], "keep": ["age"]}, "contradict"),
        ([patients(age=["pending", *AGE[1:]])], {}, "row 1: 'pending' is not a number"),
        ([patients(x=[f"{age} kg" for age in AGE])], {}, "kg' is not a number"),
        ([patients(x=[f"({age})" if age % 3 else age for age in AGE])], {}, "is not a number"),
    ],
)
def test_what_cannot_be_drafted_is_refused_with_the_cause(frames, wishes, cause):
    with pytest.raises(DataError, match=cause):
        draft(*frames, **wishes)


def test_a_column_that_a_site_states_to_be_absent_is_kept(tmp_path):
    patients(lactate=AGE / 10).to_csv(tmp_path / "a.csv", index=False)
    patients().to_csv(tmp_path / "b.csv", index=False)
    (tmp_path / "b.csv.toml").write_text('absent = ["lactate"]')
    assert draft(tmp_path / "a.csv", tmp_path / "b.csv").job.data.numeric == ("age", "lactate")


def test_a_likely_missing_code_is_pointed_out():
    notes = draft(patients(urine=np.where(AGE < 30, -1, AGE))).notes
    assert any("-1 stands apart in 'urine'" in note for note in notes)


@settings(max_examples=30)
@given(st.text(st.characters(codec="utf-8") | st.sampled_from('"\\\n#]\x7f\x1b'), max_size=12))
def test_any_text_stays_text_in_the_job(text):
    frame = patients(**{f"x{text}x": pick(f"a{text}a", "b"), f"y{text}y": 1})
    assert len(draft(frame, categorical=[frame.columns[2]]).job.data.categorical) == 1
