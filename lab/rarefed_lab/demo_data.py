"""Ten hospitals made from the seriously ill inpatients of the SUPPORT2 study."""

import importlib.util
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from rarefed_client.drafting import Wishes, draft_job
from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically
from rarefed_lab.partition import by_dirichlet

CREDIT = (
    "SUPPORT2: Knaus et al., Ann Intern Med 122:191-203 (1995). Data obtained from "
    "http://hbiostat.org/data courtesy of the Vanderbilt University Department of Biostatistics."
)
HOSPITALS = 10
LABEL = "died_in_7_days"

# Only what is known on entry to the study: every other column is follow-up or a fitted score.
_FEATURES = {
    "age": "age",
    "sex": "sex",
    "race": "race",
    "edu": "education_years",
    "income": "income",
    "dzgroup": "disease_group",
    "num.co": "comorbidities",
    "diabetes": "diabetes",
    "dementia": "dementia",
    "ca": "cancer",
    "hday": "days_in_hospital_before",
    "scoma": "coma_score",
    "meanbp": "mean_blood_pressure",
    "hrt": "heart_rate",
    "resp": "respiratory_rate",
    "temp": "temperature",
    "wblc": "white_cells",
    "pafi": "pao2_fio2",
    "alb": "albumin",
    "bili": "bilirubin",
    "crea": "creatinine",
    "sod": "sodium",
    "ph": "ph",
}
_CASE_MIX_CONCENTRATION = 0.7
_MIN_PATIENTS = 150


def write_hospitals(folder: Path, seed: int = 0) -> list[Path]:
    """One CSV per hospital. Each has its own mix of diseases, and so its own mortality."""
    patients = _patients()
    groups = pd.factorize(patients["disease_group"])[0]
    sites = by_dirichlet(
        groups, HOSPITALS, _CASE_MIX_CONCENTRATION, np.random.default_rng(seed), _MIN_PATIENTS
    )
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"hospital-{number:02}.csv" for number in range(1, HOSPITALS + 1)]
    for path, rows in zip(paths, sites, strict=True):
        write_atomically(path, patients.iloc[rows].to_csv(index=False).encode())
    return paths


def demo_job(hospitals: Path | Iterable[Path]) -> str:
    """The text of a job for the hospitals' files, or for the folder that holds them."""
    files = sorted(hospitals.glob("hospital-*.csv")) if isinstance(hospitals, Path) else hospitals
    return draft_job(list(files), Wishes(LABEL, name="demo")).text


def _patients() -> pd.DataFrame:
    table = pd.read_csv(_support2_file(), skipinitialspace=True)
    # In the rows that have one of these, the physiology belongs to another patient.
    table = table[table[["bun", "glucose", "urine"]].isna().all(axis="columns")]
    died = (table["death"] == 1) & (table["d.time"] <= 7)
    patients = table[list(_FEATURES)].rename(columns=_FEATURES).round(3)
    return patients.assign(**{LABEL: died.astype(int)})


def _support2_file() -> Path:
    package = importlib.util.find_spec("surpyval")  # finds it without its slow import
    if package is None or package.origin is None:
        raise RarefedError('The demo data is not installed. Run: pip install "rarefed[demo]"')
    return Path(package.origin).parent / "datasets" / "support2.csv"
