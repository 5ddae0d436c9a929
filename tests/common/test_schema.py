import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefed_common.errors import RarefedError
from rarefed_common.job import make_job
from rarefed_common.limits import MAX_CLASSES, MAX_COLUMNS, MAX_LEVELS
from rarefed_common.spelling import column_key, level_key


def schema(**changes):
    data = {"label": "died", "classes": ["no", "yes"], "numeric": ["age"]} | changes
    return make_job({"data": data}).data


def names(count):
    return [f"n{i}" for i in range(count)]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"numeric": []}, "must list 1 to"),
        ({"numeric": ["age", "died"]}, "label 'died' cannot also be"),
        ({"patient_id": "died"}, "label 'died' cannot also be"),
        ({"patient_id": "age"}, "patient id 'age' cannot also be"),
        ({"categorical": {"age": ["old"]}}, "'age' is listed twice"),
        ({"categorical": {"sex": ["F", " f"]}}, "twice among the levels of 'sex'"),
        ({"categorical": {"sex": []}}, "categorical.sex"),
        ({"categorical": {"sex": [" "]}}, "categorical.sex"),
        ({"classes": ["yes"]}, "classes"),
        ({"classes": ["1", "1.0"]}, "listed twice"),
        ({"label_values": {"maybe": ["x"]}}, "'maybe' is not one of the classes"),
        ({"label_values": {"no": ["YES"]}}, "listed twice"),
        ({"other_labels": "maybe"}, "'maybe' is not one of the classes"),
        ({"positive_when": "big"}, "write a comparison"),
        ({"positive_when": "> 0", "classes": names(3)}, "needs two classes"),
    ],
)
def test_a_contradictory_schema_is_refused(changes, cause):
    with pytest.raises(RarefedError, match=cause):
        schema(**changes)


@pytest.mark.parametrize(
    ("changes", "limit"),
    [
        (lambda count: {"numeric": names(count)}, MAX_COLUMNS),
        (lambda count: {"classes": names(count)}, MAX_CLASSES),
        (lambda count: {"categorical": {"code": names(count)}}, MAX_LEVELS),
    ],
)
def test_limits_hold_exactly(changes, limit):
    schema(**changes(limit))
    with pytest.raises(RarefedError):
        schema(**changes(limit + 1))


def test_levels_may_be_written_as_numbers():
    assert schema(classes=[0, 1], categorical={"ward": [3, 4]}).categorical["ward"] == ("3", "4")


@pytest.mark.parametrize(
    "spellings",
    [
        ("Male", " MALE ", "male.", "\uff2dale"),
        ("1", "1.0", "1,0", "1e0", "+1"),
        ("0", "-0.0"),
        ("Caf\u00e9 au\u00a0lait", "cafe\u0301 au  lait"),
    ],
)
def test_spellings_of_one_level_agree(spellings):
    assert len(set(map(level_key, spellings))) == 1


@pytest.mark.parametrize("pair", [("0389", "389"), ("1,000", "1"), ("10", "1"), ("A+", "A-")])
def test_different_levels_stay_apart(pair):
    assert level_key(pair[0]) != level_key(pair[1])


@given(st.integers(-(10**18) + 1, 10**18 - 1))
def test_whole_numbers_keep_every_digit(number):
    assert level_key(f"{number}.0") == str(number)


def test_spellings_of_one_column_agree():
    assert column_key("heart_rate") == column_key(" Heart Rate") == column_key("HEART.RATE")
