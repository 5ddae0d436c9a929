"""What a column's name and the look of its values say about it. The names are English."""

import re
from collections.abc import Sequence

from rarefed_common.spelling import column_key


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_PEOPLE = _set(
    "name names surname firstname lastname fullname patientname forename initials by kin physician "
    "doctor dr nurse surgeon attending consultant clinician provider gp anaesthetist author "
    "anesthetist anesthesiologist radiologist midwife therapist caregiver guardian"
)
_THINGS = _set(
    "drug medication diagnosis disease procedure test lab unit ward department service type "
    "specialty speciality group class category role grade treatment organism"
)
_PERSONAL = _set(
    "mrn ssn email phone telephone mobile address street zip zipcode postcode postal passport"
)
_DATES = _set("date dob dod datetime timestamp birthdate birthday")
_CODES = _set("id code cd nbr num no number key icd icd9 icd10 drg cpt type category")
_NOT_IDS = re.compile(r"(oid|fluid|acid|lipid|covid|valid|morbid|gravid|aid|carotid|solid)$")
_PATIENT_ID = re.compile(
    r"(unique)?(patient|subject|person|participant|pat|pt|p)(id|nbr|no|num|number|key|code)"
    r"|mrn|patient|subject|medicalrecordnumber|nhsnumber"
)
_GIVEN_NAMES = _set(
    "ahmed ali alice amy ana andrea andrew ann anna anne anthony antonio barbara ben bob brian "
    "carlos carol catherine charles chris christopher daniel david elena elizabeth emily emma "
    "eric fatima francesco frank george giovanni giuseppe hans helen ivan jack james jan jane "
    "jean jennifer jessica john jose joseph juan julia karen kevin laura linda lisa luis "
    "margaret maria marie mark martin mary matthew michael mohammed muhammad nancy olga olivia "
    "patricia paul peter pierre priya raj richard robert sandra sara sarah sofia sophie stephen "
    "steven susan thomas wei william "
)
_SURNAMES = _set(  # none that is also a colour, a place of care or a disease
    "adams ahmad allen anderson bailey becker bernard bianchi campbell carter chan chen choi clark "
    "cohen collins davies davis diaz dubois edwards evans fernandez ferrari fischer garcia gomez "
    "gonzalez gupta hansen harris hassan hernandez hoffmann huang hughes hussain ibrahim ivanov "
    "jackson jensen johansson johnson jones kaur kelly khan kim kowalski kumar lee lewis liu lopez "
    "martinez meyer miller mitchell moore moreau morris mueller muller müller murphy nelson nguyen "
    "nowak okafor oliveira patel perez phillips ramirez roberts robinson rodriguez rossi russo "
    "sanchez santos sato schmidt schneider scott shah sharma silva singh smith stewart suzuki "
    "tanaka taylor thompson torres tran wagner wang weber wong wright yang yilmaz zhang zhao"
)
_KNOWN_NAMES = _GIVEN_NAMES | _SURNAMES
_TITLED = re.compile(r"(?i)(dr|mr|mrs|ms|miss|prof)\b\.? \w\w.*|\S+@\S+\.\w+")
_CAPITALISED = re.compile(r"[A-ZÀ-Þ][\w'.-]*(,? [A-ZÀ-Þ][\w'.-]*){1,2}")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE_FORMS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",
    r"\d\d?(?P<mark>[-/.])\d\d?(?P=mark)\d\d(\d\d)?",
    rf"\d\d?[ -]?{_MONTH},?[ -]?\d\d(\d\d)?",
    rf"{_MONTH} \d\d?,? \d\d\d\d",
    r"(19|20)\d\d-[01]\d",
    r"\d\d?:\d\d(:\d\d)?",
)
_DATE = re.compile(rf"({'|'.join(_DATE_FORMS)})([ t,].*|z)?")
_MONTH_AND_YEAR = re.compile(r"[^\W\d]{3}[ -]\d\d(\d\d)?")
_ADORNED_NUMBER = re.compile(  # 70 kg, 45%, $12, (3.5) and 3.5-
    r"[$€£] ?[\d.,]+|-?[\d.,]+ ?([^\W\d][\w/]{0,9}|%|°.?|[$€£-])|\([\d.,]+\)"
)
_CODE = re.compile(r"[a-z]\d[\d.]*[a-z]?|0\d+(\.\d+)?")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def names_people(name: str) -> bool:
    words = set(_words(name))
    return bool(words & _PEOPLE or column_key(name) in _PEOPLE) and not words & _THINGS


def names_contact_details(name: str) -> bool:
    return bool(set(_words(name)) & _PERSONAL)


def names_a_date(name: str) -> bool:
    return bool(set(_words(name)) & _DATES) or column_key(name).endswith("date")


def names_a_code(name: str) -> bool:
    """`admission_type_id`, `wardid` and `HOSPNUM`, but not `num_procedures` or `steroid`."""
    *_, last = ["", *_words(name)]
    run_together = last.endswith(("id", "code", "num")) and not _NOT_IDS.search(last)
    return last in _CODES or run_together or names_a_diagnosis_code(name)


def names_a_diagnosis_code(name: str) -> bool:
    """These can have a point in them, as 250.83 has."""
    return bool(re.fullmatch(r"(diag|diagnosis|dx)\d*|.*(icd\d*|code)\d*", column_key(name)))


def names_a_patient_id(name: str) -> bool:
    return bool(_PATIENT_ID.fullmatch(column_key(name)))


def look_like_people(texts: Sequence[str]) -> bool:
    known = [bool(_TITLED.fullmatch(text) or _KNOWN_NAMES & set(_words(text))) for text in texts]
    return sum(known) >= len(texts) / 5 or (len(texts) > 20 and _most(_CAPITALISED, texts, 0.9))


def look_like_dates(keys: Sequence[str]) -> bool:
    return _most(_DATE, keys) or (len(keys) > 12 and _most(_MONTH_AND_YEAR, keys))


def look_like_sentences(texts: Sequence[str]) -> bool:
    return sum(text.count(" ") >= 7 for text in texts) > len(texts) / 2


def look_like_quantities(keys: Sequence[str]) -> bool:
    return _most(_ADORNED_NUMBER, keys)


def look_like_codes(keys: Sequence[str]) -> bool:
    """`V57`, `I21.4` or `038`."""
    return _most(_CODE, keys)


def _most(pattern: re.Pattern[str], texts: Sequence[str], share: float = 0.6) -> bool:
    return sum(bool(pattern.fullmatch(text)) for text in texts) > share * len(texts)
