import gzip

import pandas as pd
import pytest

from rarefed_common.errors import RarefedError
from rarefed_lab.mimic import LABEL, write_table

# Patient 1 has two stays, 2 is over 89, 3 is a newborn, and 4 is a day short of 18.
FILES = {
    "PATIENTS": """subject_id,gender,dob
1,F,2050-01-10 00:00:00
2,M,1800-01-01 00:00:00
3,F,2100-01-10 00:00:00
4,M,2082-01-11 00:00:00
""",
    "ADMISSIONS": """hadm_id,admission_type,insurance,ethnicity,hospital_expire_flag
11,EMERGENCY,Private,BLACK/HAITIAN,0
12,EMERGENCY,Private,BLACK/HAITIAN,1
21,ELECTIVE,Medicare,UNABLE TO OBTAIN,1
31,NEWBORN,Private,WHITE,0
41,URGENT,Private,WHITE,0
""",
    "ICUSTAYS": """subject_id,hadm_id,icustay_id,first_careunit,intime
1,12,100,SICU,2101-01-10 12:00:00
1,11,101,MICU,2100-01-10 12:00:00
2,21,201,CCU,2100-01-10 12:00:00
3,31,301,NICU,2100-01-10 12:00:00
4,41,401,MICU,2100-01-10 12:00:00
""",
    "PRESCRIPTIONS": """hadm_id,startdate,enddate,drug
11,2100-01-09 00:00:00,,NORepinephrine
11,2100-01-11 00:00:00,2100-01-12 00:00:00,Insulin
11,2100-01-08 00:00:00,2100-01-09 00:00:00,Furosemide
11,2100-01-10 00:00:00,2100-01-12 00:00:00,"Heparin Flush, 10 units"
""",
    "LABEVENTS": """subject_id,hadm_id,itemid,charttime,valuenum
1,,50813,2100-01-10 13:00:00,2.5
1,11,50813,2100-01-10 14:00:00,4
1,12,50813,2101-01-10 14:00:00,9
""",
    "CHARTEVENTS": """icustay_id,itemid,charttime,valuenum,error
101,211,2100-01-10 11:59:00,10,
101,211,2100-01-10 12:00:00,60,
101,220045,2100-01-11 11:59:00,100,0
101,220045,2100-01-11 12:00:00,200,0
101,220045,2100-01-10 13:00:00,150,1
101,220045,2100-01-10 13:00:00,999,0
101,220045,2100-01-10 13:00:00,,0
,220045,2100-01-10 13:00:00,20,0
101,678,2100-01-10 13:00:00,104,
101.0,676.0,2100-01-10 13:00:00,37,
""",
}


def write_release(folder, full=False):
    folder.mkdir()
    for name, text in FILES.items():
        if full:
            header, rows = text.split("\n", 1)
            header = ",".join(f'"{column}"' for column in header.upper().split(","))
            (folder / f"{name}.csv.gz").write_bytes(gzip.compress(f"{header}\n{rows}".encode()))
        else:
            (folder / f"{name}.csv").write_text(text)
    return folder


def test_only_an_adults_first_day_counts(tmp_path):
    write_table(write_release(tmp_path / "demo"), tmp_path / "table.csv")
    first, old = pd.read_csv(tmp_path / "table.csv").to_dict("records")
    expected = {"icustay_id": 101, "age": 50, "ethnicity": "BLACK", LABEL: 0}
    expected |= {"heart_rate_min": 60, "heart_rate_mean": 80, "heart_rate_max": 100}
    expected |= {"temperature_min": 37, "temperature_max": 40, "lactate_min": 2.5, "lactate_max": 4}
    expected |= {"vasopressor": 1, "insulin": 0, "diuretic": 0, "anticoagulant": 0}
    assert {name: first[name] for name in expected} == expected
    assert (old["age"], old["ethnicity"], old["vasopressor"], old[LABEL]) == (90, "UNKNOWN", 0, 1)
    assert pd.isna(old["heart_rate_mean"])


def test_the_full_releases_spelling_gives_the_same_table(tmp_path):
    write_table(write_release(tmp_path / "demo"), tmp_path / "demo.csv")
    write_table(write_release(tmp_path / "it's [v1]", full=True), tmp_path / "full.csv.gz")
    full = gzip.decompress((tmp_path / "full.csv.gz").read_bytes())
    assert full == (tmp_path / "demo.csv").read_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "has no CHARTEVENTS.csv"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), "CHARTEVENTS.csv.gz is not as"),
        (
            lambda path: path.write_bytes(gzip.compress(b"a,b\n1,2\n")),
            "CHARTEVENTS.csv.gz is not as",
        ),
    ],
)
def test_a_missing_or_damaged_file_is_named(tmp_path, damage, cause):
    folder = write_release(tmp_path / "full", full=True)
    damage(folder / "CHARTEVENTS.csv.gz")
    with pytest.raises(RarefedError, match=cause):
        write_table(folder, tmp_path / "table.csv")
    assert list(tmp_path.iterdir()) == [folder]


def test_the_releases_own_files_are_never_overwritten(tmp_path):
    folder = write_release(tmp_path / "demo")
    with pytest.raises(RarefedError, match="one of MIMIC-III's own files"):
        write_table(folder, folder / "PATIENTS.csv")


def test_the_public_demo_agrees_with_pandas(public_data, tmp_path):
    folder = public_data / "mimic-iii-demo"
    table = write_table(folder, tmp_path / "table.parquet").set_index("icustay_id")
    stays = pd.read_csv(folder / "ICUSTAYS.csv").sort_values("intime").drop_duplicates("subject_id")
    columns = ["icustay_id", "itemid", "charttime", "valuenum", "error"]
    events = pd.read_csv(folder / "CHARTEVENTS.csv.gz", usecols=columns)
    events = events.query("itemid in (211, 220045) and 0 < valuenum <= 300 and error != 1")
    events = events.merge(stays, on="icustay_id")
    hours = (pd.to_datetime(events.charttime) - pd.to_datetime(events.intime)) / pd.Timedelta("1h")
    means = events[(hours >= 0) & (hours < 24)].groupby("icustay_id").valuenum.mean()
    assert len(table) == 99 and table.age.between(18, 90).all()  # one patient is 17
    expected = means.reindex(table.index).tolist()
    assert table.heart_rate_mean.tolist() == pytest.approx(expected, abs=0.006, nan_ok=True)
