"""The SQL that reduces each MIMIC-III file to a few values per stay, in one pass over the file."""

from collections.abc import Sequence

from rarefed_lab.mimic.items import LABS, MEDICATIONS, NOT_SYSTEMIC, VITALS, Measurement

LABEL = "hospital_expire_flag"
ADULT_AGE = 18
MASKED_AGE = 90  # the files make everyone over 89 about 300 years old

# DuckDB ignores the case of column names, so the demo's and the full release's both match.
_FILE = """read_csv($file, header = true, all_varchar = true, delim = ',', quote = '"',
    escape = '"', skip = 0, hive_partitioning = false)"""
_FIRST_DAY = "charttime::TIMESTAMP >= intime AND charttime::TIMESTAMP < intime + INTERVAL 24 HOUR"


def _summaries(measurements: Sequence[Measurement], join_on: str, condition: str) -> str:
    items = ", ".join(
        f"({item}, '{m.name}', {m.above}, '{m.at_most}'::DOUBLE, {m.fahrenheit})"
        for m in measurements
        for item in m.items
    )
    return f"""
        SELECT stay, name, min(amount) AS min, avg(amount) AS mean, max(amount) AS max
        FROM (
            SELECT cohort.icustay_id AS stay, name,
                if(fahrenheit, (valuenum::DOUBLE - 32) / 1.8, valuenum::DOUBLE) AS amount
            FROM {_FILE} events
            JOIN (VALUES {items}) items(item, name, above, at_most, fahrenheit)
                ON itemid::INTEGER = item
            JOIN cohort ON events.{join_on}::BIGINT = cohort.{join_on}
            WHERE {_FIRST_DAY} AND valuenum::DOUBLE > above AND valuenum::DOUBLE <= at_most
                AND {condition}
        )
        GROUP BY ALL"""


_COHORT = f"""
    WITH first_stays AS (
        SELECT subject_id::BIGINT AS subject_id, hadm_id::BIGINT AS hadm_id,
            icustay_id::BIGINT AS icustay_id, intime::TIMESTAMP AS intime, first_careunit
        FROM {_FILE}
        QUALIFY row_number() OVER (
            PARTITION BY subject_id ORDER BY intime::TIMESTAMP, icustay_id::BIGINT) = 1
    )
    SELECT *, date_diff('hour', dob, intime) / (365.25 * 24) AS years
    FROM first_stays JOIN patients USING (subject_id) JOIN admissions USING (hadm_id)
    WHERE date_sub('year', dob, intime) >= {ADULT_AGE}"""

_DRUG_FLAGS = ", ".join(
    f"bool_or(regexp_matches(lower(drug), '{pattern}')) AS {name}"
    for name, pattern in MEDICATIONS.items()
)
# Orders carry a date but no time, and one dated the day after admission may follow the first day.
_MEDICATIONS = f"""
    SELECT cohort.icustay_id AS stay, {_DRUG_FLAGS}
    FROM {_FILE} orders JOIN cohort ON orders.hadm_id::BIGINT = cohort.hadm_id
    WHERE startdate::TIMESTAMP::DATE <= intime::DATE
        AND coalesce(enddate::TIMESTAMP::DATE >= intime::DATE, true)
        AND NOT regexp_matches(lower(drug), '{NOT_SYSTEMIC}')
    GROUP BY ALL"""

STAGES = {
    "PATIENTS": (
        "patients",
        f"SELECT subject_id::BIGINT AS subject_id, gender, dob::TIMESTAMP AS dob FROM {_FILE}",
    ),
    "ADMISSIONS": (
        "admissions",
        f"""SELECT hadm_id::BIGINT AS hadm_id, admission_type, insurance, ethnicity,
            {LABEL}::INTEGER AS died FROM {_FILE}""",
    ),
    "ICUSTAYS": ("cohort", _COHORT),
    "PRESCRIPTIONS": ("medications", _MEDICATIONS),
    # A fifth of the lab rows name no admission, so they are matched by patient and time.
    "LABEVENTS": ("labs", _summaries(LABS, "subject_id", "true")),
    "CHARTEVENTS": ("vitals", _summaries(VITALS, "icustay_id", "coalesce(error::DOUBLE, 0) = 0")),
}
"""For each file, in the order of use: the table that is made from it, and how."""


def _wide(table: str, measurements: Sequence[Measurement], statistics: Sequence[str]) -> str:
    columns = ", ".join(
        f"round(max({statistic}) FILTER (name = '{name}'), 2) AS {name}_{statistic}"
        for name in dict.fromkeys(m.name for m in measurements)
        for statistic in statistics
    )
    return f"(SELECT stay, {columns} FROM {table} GROUP BY stay) {table}"


RESULT = f"""
    SELECT subject_id, icustay_id, least(round(years, 1), {MASKED_AGE}) AS age, gender AS gender,
        CASE
            WHEN regexp_matches(ethnicity, '^(UNKNOWN|UNABLE|PATIENT DECLINED)') THEN 'UNKNOWN'
            ELSE coalesce(
                nullif(regexp_extract(ethnicity, '^(WHITE|BLACK|HISPANIC|ASIAN)'), ''), 'OTHER')
        END AS ethnicity,
        insurance AS insurance, admission_type AS admission_type, first_careunit AS first_careunit,
        vitals.* EXCLUDE (stay), labs.* EXCLUDE (stay),
        {", ".join(f"coalesce({name}, false)::INTEGER AS {name}" for name in MEDICATIONS)},
        died AS {LABEL}
    FROM cohort
    LEFT JOIN {_wide("vitals", VITALS, ("min", "mean", "max"))} ON vitals.stay = icustay_id
    LEFT JOIN {_wide("labs", LABS, ("min", "max"))} ON labs.stay = icustay_id
    LEFT JOIN medications ON medications.stay = icustay_id
    ORDER BY subject_id"""
