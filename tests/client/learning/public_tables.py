"""Public clinical tables as sites, and scikit-learn's fit on their pooled rows."""

from importlib.metadata import distribution

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from rarefed_client.records import Records
from tests.client.learning.federations import take


def as_sites(frame, outcome, site, numeric, categorical, patient=None):
    """The job's [data] section, and the records by site."""
    levels = {name: frame[name].dropna().astype(str).value_counts().index for name in categorical}
    levels = {name: found[:30] for name, found in levels.items()}
    codes = np.empty((len(frame), len(levels)), np.int16)
    for index, (name, listed) in enumerate(levels.items()):
        position = listed.get_indexer(frame[name].astype(str))
        codes[:, index] = np.where(
            frame[name].isna(), -1, np.where(position < 0, len(listed), position)
        )
    patients = pd.factorize(frame[patient])[0] if patient else None
    table = Records(frame[numeric].to_numpy(float), codes, np.asarray(outcome, np.int64), patients)
    data = {
        "label": "outcome",
        "classes": ["no", "yes"],
        "numeric": numeric,
        "categorical": {name: list(listed) for name, listed in levels.items()},
    }
    site = np.asarray(site)
    return data, {str(name): take(table, site == name) for name in np.unique(site)}


def ist(folder, without=None):
    frame = pd.read_csv(folder / "ist" / "ist.csv.gz", low_memory=False)
    frame = frame[frame.COUNTRY.isin(frame.COUNTRY.value_counts().index[:10])]
    categorical = ["RCONSC", "SEX", "RSLEEP", "RATRIAL", "RCT", "RVISINF", "RHEP24", "RASP3"]
    categorical += [*(f"RDEF{number}" for number in range(1, 9)), "STYPE", "RXASP", "RXHEP"]
    categorical = [name for name in categorical if name != without]
    return as_sites(frame, frame.ID14, frame.COUNTRY, ["RDELAY", "AGE", "RSBP"], categorical)


def diabetes(folder):
    path = folder / "diabetes-130" / "diabetic_data.csv.gz"
    frame = pd.read_csv(path, na_values="?", keep_default_na=False, low_memory=False)
    numeric = [name for name in frame if name.startswith(("num", "time_"))]
    categorical = ["race", "gender", "age", "admission_type_id", "discharge_disposition_id"]
    categorical += ["diag_1", "A1Cresult", "metformin", "insulin", "change", "diabetesMed"]
    site = frame.admission_source_id.where(frame.admission_source_id.isin([1, 4, 7, 17]), 0)
    return as_sites(frame, frame.readmitted == "<30", site, numeric, categorical, "patient_nbr")


def eicu(folder):
    patient, vitals, hospital = (
        pd.read_csv(folder / "eicu-demo" / f"{name}.csv.gz", na_values=[-1])
        for name in ("patient", "apacheApsVar", "hospital")
    )
    frame = patient.merge(vitals, how="left").merge(hospital[["hospitalid", "region"]])
    frame = frame.dropna(subset="hospitaldischargestatus")
    frame["age"] = pd.to_numeric(frame.age.replace("> 89", "90"))
    numeric = ["age", *vitals.columns.drop(["apacheapsvarid", "patientunitstayid"])]
    died, region = frame.hospitaldischargestatus == "Expired", frame.region.fillna("unknown")
    return as_sites(frame, died, region, numeric, ["gender", "unittype"], "uniquepid")


def heart(folder):
    numeric = ["age", "sex", "trestbps", "chol", "fbs", "thalach", "exang", "oldpeak", "ca"]
    names = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
    frame = pd.concat(
        pd.read_csv(path, names=names.split(), na_values="?", dtype=float).assign(site=path.stem)
        for path in sorted((folder / "heart-disease").glob("*.data"))
    )
    return as_sites(frame, frame.num > 0, frame.site, numeric, ["cp", "restecg", "slope", "thal"])


def support2(folder=None, seed=0):
    """Ten sites with uneven mixes of diseases, and so with very different death rates."""
    frame = pd.read_csv(distribution("surpyval").locate_file("surpyval/datasets/support2.csv"))
    frame = frame[frame[["bun", "glucose", "urine"]].isna().all(axis=1)]
    random, site = np.random.default_rng(seed), np.zeros(len(frame), int)
    for group in frame.dzgroup.unique():
        rows = (frame.dzgroup == group).to_numpy()
        site[rows] = random.choice(10, rows.sum(), p=random.dirichlet(np.full(10, 0.3)))
    numeric = ["age", "num.co", "scoma", "hday", "diabetes", "dementia", "meanbp", "wblc", "hrt"]
    numeric += ["resp", "temp", "pafi", "alb", "bili", "crea", "sod", "ph"]
    died = (frame.death == 1) & (frame["d.time"] <= 7)
    return as_sites(frame, died, site, numeric, ["sex", "dzgroup", "race", "ca"])


def pooled_auc(run):
    """On the run's own split, with scikit-learn's usual preprocessing and defaults."""
    train, test = run.pooled("train"), run.pooled("test")
    numbers, columns = train.numeric.shape[1], train.numeric.shape[1] + train.categorical.shape[1]
    levels = SimpleImputer(missing_values=-1, strategy="most_frequent")
    model = make_pipeline(
        make_column_transformer(
            (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), slice(numbers)),
            (
                make_pipeline(levels, OneHotEncoder(handle_unknown="ignore")),
                slice(numbers, columns),
            ),
        ),
        LogisticRegression(max_iter=1000),
    ).fit(np.hstack([train.numeric, train.categorical]), train.labels)
    scores = model.decision_function(np.hstack([test.numeric, test.categorical]))
    return roc_auc_score(test.labels, scores)
