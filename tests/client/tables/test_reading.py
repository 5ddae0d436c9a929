"""Files as people save them give the records of the clean file, or a message with the cause."""

import csv
import gzip
import io

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefed_client.tables import ReadSettings, read_records, site_name
from rarefed_client.tables.layout import Request
from rarefed_client.tables.sources import origin_of, read_table
from rarefed_common.errors import DataError
from rarefed_common.schema import TableSchema

SCHEMA = TableSchema(
    label="died",
    classes=("0", "1"),
    patient_id="pid",
    numeric=("age", "base_excess"),
    categorical={"ward": ("Médecine", "None", "Surgery, general")},
)
ROWS = [
    ["pid", "age", "base_excess", "ward", "died"],
    ["b7", "71", "-1.5", "Médecine", "0"],
    ["a2", "", "2.25", "None", "1"],
    ["b7", "89", "1234.5", "Surgery, general", "0"],
    ["c1", "40", "0.125", "", "1"],
    ["d4", "55", "3", "Burns", "0"],
]


def as_text(rows=ROWS, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | options).writerows(rows)
    return text.getvalue()


def respelt(changes, rows=ROWS):
    return [[changes.get(cell, cell) for cell in row] for row in rows]


CLEAN = as_text()


def assert_is_clean(records):
    numeric = [[71, -1.5], [np.nan, 2.25], [89, 1234.5], [40, 0.125], [55, 3]]
    np.testing.assert_array_equal(records.numeric, numeric)
    assert records.categorical.tolist() == [[0], [1], [2], [-1], [3]]
    assert records.labels.tolist() == [0, 1, 0, 1, 0]
    assert records.patients.tolist() == [0, 1, 0, 2, 3]


@pytest.fixture
def read(tmp_path):
    def read(content, settings=None, name="site.csv", schema=SCHEMA, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if settings:
            (tmp_path / f"{name}.toml").write_text(settings)
        return read_records(path, schema, **options)

    return read


COMMAS = {"-1.5": "-1,5", "2.25": "2,25", "1234.5": "1234,5", "0.125": "0,125"}
SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": as_text(lineterminator="\r\n"),
    "Mac line ends": as_text(lineterminator="\r"),
    "tabs": as_text(delimiter="\t"),
    "all quoted": as_text(quoting=csv.QUOTE_ALL),
    "decimal commas": as_text(respelt(COMMAS), delimiter=";"),
    "thousands points": as_text(respelt(COMMAS | {"1234.5": "1.234,5"}), delimiter=";"),
    "thousands commas": as_text(respelt({"1234.5": "1,234.5"})),
    "separator line": "sep=;\n" + as_text(delimiter=";"),
    "titles": '"Export,\nconfidential"\nlabel,died\n\n' + CLEAN,
    "blank rows": as_text([*ROWS[:2], [], [""] * 5, [" "], *ROWS[2:], [""] * 5, []]),
    "totals": as_text([*ROWS, ["Total", "255", "", "", "2"]]),
    "units row": as_text([ROWS[0], ["", "years", "mmol/l", "", ""], *ROWS[1:]]),
    "shuffled and extra": as_text([["a\nnote", *row[::-1]] for row in ROWS]),
    "rows end in a separator": as_text([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
    "header ends in a separator": as_text([[*ROWS[0], ""], *ROWS[1:]]),
    "space after separators": CLEAN.replace(", ", "|").replace(",", ", ").replace("|", ", "),
    "case and spaces": as_text([[f" {cell.upper()} " for cell in row] for row in ROWS]),
    "header in words": as_text(respelt({"base_excess": "Base Excess"})),
    "question marks": as_text(respelt({"": "?"})),
    "NA": as_text(respelt({"": "NA"})),
    "yes and no": as_text(respelt({"0": "No", "1": "yes"})),
    "TRUE and FALSE": as_text(respelt({"0": "FALSE", "1": "TRUE"})),
    "labels with a point": as_text(respelt({"0": "0.0", "1": "1.0"})),
    "a limit": as_text(respelt({"89": "> 89"})),
    "typographic minus": as_text(respelt({"-1.5": "\u22121.5"})),
    "other ids": as_text(respelt({"b7": "9", "a2": "10", "c1": "1", "d4": ""})),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_gives_the_clean_records(read, form):
    assert_is_clean(read(SAME[form]))


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (CLEAN.encode("cp1252"), 'encoding = "cp1252"'),
        (as_text(delimiter="\t").encode("utf-16"), 'encoding = "utf-16"'),
        (as_text(ROWS[1:]), f"columns = {ROWS[0]}"),
        (CLEAN, f"columns = {ROWS[0]}"),
        (as_text(respelt({"": "?"}), delimiter=" "), 'separator = " "'),
        (as_text(respelt({"age": "Alter"})), 'rename = { alter = "age" }'),
        (as_text(respelt({"": "-1.0"})), "missing = [-1]"),
        (CLEAN.replace("a2,,", "a2,3,"), "missing_in.AGE = [3]"),
        (as_text(respelt({"0": "Alive", "1": "Dead"})), "recode.died = { alive = 0, dead = 1 }"),
        (as_text(respelt({"89": "old"})), "recode.age = { old = 89 }"),
    ],
)
def test_settings_beside_the_file_say_what_it_cannot(read, content, settings):
    assert_is_clean(read(content, settings))


def test_a_files_own_settings_replace_the_folders_key_by_key(read, tmp_path):
    (tmp_path / "tables.toml").write_text('encoding = "cp1252"\nmissing = [71]')
    assert_is_clean(read(as_text(respelt({"": "x"})).encode("cp1252"), 'missing = ["x"]'))


def test_a_column_stated_to_be_absent_is_missing_throughout(read):
    records = read(as_text([row[:1] + row[2:] for row in ROWS]), 'absent = ["age"]')
    assert np.isnan(records.numeric[:, 0]).all() and records.numeric[0, 1] == -1.5


def test_gzip_parquet_and_data_frames_agree(read):
    frame = pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=[""])
    assert_is_clean(read(gzip.compress(CLEAN.encode()), name="site.CSV.GZ"))
    assert_is_clean(read_records(frame, SCHEMA))
    assert_is_clean(read_records(frame.assign(age=[71, None, "> 89", 40.0, "55"]), SCHEMA))
    typed = frame.astype({"died": bool, "ward": "category", "age": "Int64", "base_excess": "f4"})
    assert_is_clean(read(typed.to_parquet(), name="site.parquet"))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_workbooks_table_is_found_on_its_sheet(read):
    rows = respelt({"71": 71, "0.125": 0.125, "1": True, "0": False, "": None})
    content = workbook(notes=[["died", "in hospital"]], data=[["Title"], [], *rows])
    assert_is_clean(read(content, name="site.xlsx"))
    assert_is_clean(read(content, 'decimal = ","', name="site.xlsx"))


def test_two_sheets_that_fit_need_a_choice(read):
    content = workbook(old=ROWS[:3], new=ROWS)
    with pytest.raises(DataError, match="sheets 'old', 'new'"):
        read(content, name="site.xlsx")
    assert_is_clean(read(content, 'sheet = "New"', name="site.xlsx"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "the file is empty"),
        (as_text(ROWS[:1]), "a header but no rows"),
        (CLEAN.encode("cp1252"), "not utf-8 text"),
        (CLEAN.encode("utf-16"), "not utf-8 text"),
        (as_text(ROWS[1:]), "has no header"),
        (as_text(respelt({"base_excess": "base_exces"})), "Did you mean 'base_exces'"),
        (as_text([[*row, row[1]] for row in ROWS]), "columns 2 and 6 are both called 'age'"),
        (CLEAN.replace("\nc1,40", "\n\nc1,forty"), "column 'age', row 6: 'forty' is not a number"),
        (CLEAN.replace("\nc1,40", "\n \n,\nc1,forty"), "column 'age', row 7: 'forty'"),
        (as_text(respelt({"40": "inf"})), "'inf' is not a number"),
        (as_text(respelt({"40": "1e999"})), "'1e999' is not a number"),
        (as_text(respelt({"40": "40 y"})), "'40 y' is not a number"),
        (CLEAN.replace("0.125", "0,125"), "row 5 has 6 cells"),
        (CLEAN[:-6], "row 6 has 4 cells"),
        (
            as_text([[*r, "x"] for r in ROWS if "89" not in r]).replace("0,x", '0,"x', 1),
            "not closed",
        ),
        (CLEAN.replace("None,1", "None,Expired"), "column 'died', row 3: 'Expired' is none of"),
        (as_text(respelt({"0": "", "1": ""})), "'died' has no values"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(DataError, match=rf"(?s)site\.csv: .*{cause}") as refusal:
        read(content)
    assert str(refusal.value).count("\n") <= 1


def test_a_row_with_none_of_the_jobs_values_is_pointed_out(read, caplog):
    assert len(read(as_text([*ROWS, ["(id)", "", "", "", ""]]), labelled=False)) == 6
    assert "no value in any of the job's columns in 1 row" in caplog.text


def test_a_column_can_be_asked_for_twice(tmp_path):
    (path := tmp_path / "site.csv").write_text(CLEAN)
    table = read_table(path, origin_of(path), Request(["age", "age"]))
    assert table.column("age").text().to_pylist() == ["71", "", "89", "40", "55"]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.parquet"])
def test_a_damaged_file_is_refused(read, name):
    with pytest.raises(DataError, match="damaged"):
        read(gzip.compress(CLEAN.encode())[:-20], name=name)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("mising = [1]", "mising is not a setting"),
        ("version = 2", "version = 2"),
        ('encoding = "klingon"', "not a known encoding"),
        ("missing = [", "not a TOML file"),
        ('columns = ["pid", "age"]', "the rows have 5 cells"),
    ],
)
def test_wrong_settings_are_refused(read, settings, cause):
    with pytest.raises(DataError, match=cause):
        read(CLEAN, settings)


ONE_NUMBER = TableSchema(label="y", classes=("0", "1"), numeric=("x",))


@pytest.mark.parametrize(
    ("rows", "settings", "expected"),
    [
        ("1,234;0;7", None, None),
        ("1,234;0;7,5", None, 1.234),
        ("1,234;0;7.5", None, 1234),
        ("1.234;0;7,5", None, None),
        ("1.234;0;7", None, 1.234),
        ("1.234;0;7\n2.000,5;1;7", None, 1234),
        ("1,234;0;7", 'decimal = ","', 1.234),
        ("1,234;0;7", 'decimal = "."', 1234),
        ("1.234;0;7", 'decimal = ","', 1234),
    ],
)
def test_an_ambiguous_number_is_never_guessed(read, rows, settings, expected):
    if expected is None:
        with pytest.raises(DataError, match="decimal mark or a thousands separator"):
            read(f"x;y;z\n{rows}", settings, schema=ONE_NUMBER)
    else:
        assert read(f"x;y;z\n{rows}", settings, schema=ONE_NUMBER).numeric[0, 0] == expected


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,")
)
def test_every_float_survives_both_the_quick_and_the_careful_reader(numbers, mark):
    cells = [repr(number).replace(".", mark) for number in numbers]
    for extra in ([], ["> 89"]):
        frame, settings = pd.DataFrame({"x": cells + extra}), ReadSettings(decimal=mark)
        records = read_records(frame, ONE_NUMBER, settings, labelled=False)
        assert records.numeric[: len(numbers), 0].tolist() == numbers


def test_whatever_is_left_out_or_interpreted_is_said(read, caplog):
    records = read(as_text([*respelt({"89": "> 89"}), ["e5", "30", "1", "None", "?"]]))
    assert_is_clean(records)
    assert "left out 1 row of 6 whose label 'died' is missing (the first is row 7)" in caplog.text
    assert "read '> 89' as the limit itself in 1 row" in caplog.text
    assert "count as other: 'ward' (1 row)" in caplog.text


def test_rows_to_predict_need_no_label_and_none_is_left_out(read):
    assert len(read(as_text([*ROWS, ["e5", "", "", "", ""]]), labelled=False)) == 6
    records = read(as_text([row[1:4] for row in ROWS]), labelled=False)
    assert (len(records), records.labels, records.patients) == (5, None, None)


@pytest.mark.parametrize(
    ("labelling", "cells", "expected"),
    [
        ({"label_values": {"0": ("NO", ">30")}}, ["no", ">30", "1"], [0, 0, 1]),
        ({"other_labels": "0"}, ["odd", "1"], [0, 1]),
        ({"positive_when": "> 0"}, ["0", "4", "?", "0.5"], [0, 1, 1]),
    ],
)
def test_many_label_values_become_two_classes(labelling, cells, expected):
    frame = pd.DataFrame({"x": 1, "y": cells})
    assert read_records(frame, ONE_NUMBER.model_copy(update=labelling)).labels.tolist() == expected


def test_a_listed_level_is_not_missing_and_codes_keep_their_zeros():
    schema = ONE_NUMBER.model_copy(update={"categorical": {"c": ("NA", "389")}})
    frame = pd.DataFrame({"x": 1, "y": 0, "c": ["NA", "n/a", "389.0", "0389"]})
    assert read_records(frame, schema).categorical[:, 0].tolist() == [0, -1, 1, 2]


def test_a_site_that_spells_every_level_otherwise_is_stopped():
    schema = ONE_NUMBER.model_copy(update={"categorical": {"sex": ("F", "M")}})
    frame = pd.DataFrame({"x": 1, "y": 0, "sex": ["Female", "Male"] * 10})
    with pytest.raises(DataError, match="holds 'Female', 'Male', but the job lists 'F', 'M'"):
        read_records(frame, schema)
    assert (read_records(frame, schema, ReadSettings(own_levels=("sex",))).categorical == 2).all()


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("St Mary's.csv.gz", "St-Mary-s"),
        ("Zürich.XLSX", "Zurich"),
        ("processed.va.data", "processed.va"),
        ("北京.csv", "site"),
        (f"_{'x' * 80}.tsv", "x" * 64),
    ],
)
def test_a_site_is_named_after_its_file(tmp_path, file, name):
    assert site_name(tmp_path / file) == name
