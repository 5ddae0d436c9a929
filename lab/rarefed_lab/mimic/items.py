"""Which MIMIC-III items and drugs make up each feature.

Item ids and plausible ranges follow https://github.com/MIT-LCP/mimic-code. CareVue and MetaVision,
the two charting systems, number the same measurement differently.
"""

import math
from typing import NamedTuple


class Measurement(NamedTuple):
    name: str
    items: tuple[int, ...]
    above: float = 0
    at_most: float = math.inf
    fahrenheit: bool = False


VITALS = (
    Measurement("heart_rate", (211, 220045), at_most=300),
    Measurement("systolic_pressure", (51, 442, 455, 6701, 220179, 220050), at_most=400),
    Measurement("diastolic_pressure", (8368, 8440, 8441, 8555, 220180, 220051), at_most=300),
    Measurement("mean_pressure", (456, 52, 6702, 443, 220052, 220181, 225312), at_most=300),
    Measurement("respiratory_rate", (615, 618, 220210, 224690), at_most=70),
    Measurement("temperature", (676, 223762), 10, 50),
    Measurement("temperature", (678, 223761), 70, 120, fahrenheit=True),
    Measurement("spo2", (646, 220277), at_most=100),
    Measurement(
        "bedside_glucose", (807, 811, 1529, 3745, 3744, 225664, 220621, 226537), at_most=10_000
    ),
    Measurement("gcs_eyes", (184, 220739), at_most=4),
    Measurement("gcs_motor", (454, 223901), at_most=6),
    Measurement("gcs_verbal", (723, 223900), at_most=5),
)

LABS = (
    Measurement("albumin", (50862,)),
    Measurement("anion_gap", (50868,)),
    Measurement("bands", (51144,), above=-1),
    Measurement("bicarbonate", (50882,)),
    Measurement("bilirubin", (50885,)),
    Measurement("bun", (51006,)),
    Measurement("chloride", (50806, 50902)),
    Measurement("creatinine", (50912,)),
    Measurement("glucose", (50809, 50931)),
    Measurement("haematocrit", (50810, 51221)),
    Measurement("haemoglobin", (50811, 51222)),
    Measurement("inr", (51237,)),
    Measurement("lactate", (50813,)),
    Measurement("platelets", (51265,)),
    Measurement("potassium", (50822, 50971)),
    Measurement("pt", (51274,)),
    Measurement("ptt", (51275,)),
    Measurement("sodium", (50824, 50983)),
    Measurement("white_cells", (51300, 51301)),
)

MEDICATIONS = {
    "antibiotic": (
        r"cillin|\bcef|penem|floxacin|vancomycin|metronidazole|thromycin|clindamycin|gentamicin"
        "|tobramycin|amikacin|linezolid|daptomycin|aztreonam|doxycycline|sulfameth"
    ),
    "anticoagulant": "heparin|enoxaparin|warfarin|argatroban|bivalirudin|fondaparinux",
    "beta_blocker": "metoprolol|atenolol|labetalol|esmolol|carvedilol|propranolol|nadolol",
    "diuretic": "furosemide|bumetanide|torsemide|thiazide|spironolactone|metolazone",
    "insulin": "insulin",
    "opioid": "fentanyl|morphine|hydromorphone|oxycodone|meperidine|methadone",
    "sedative": "propofol|midazolam|lorazepam|diazepam|dexmedetomidine",
    "steroid": "hydrocortisone|prednisolone|prednisone|dexamethasone",
    "vasopressor": "^(nor)?epinephrine|phenylephrine|vasopressin|dopamine|dobutamine|levophed",
}
"""Patterns for the lower-case drug name."""

NOT_SYSTEMIC = r"flush|\block\b|ophth|nasal|cream|oint|topical|\botic\b|inhal"
