"""Which of a site's rows train, validate and test."""

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int64]
Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Split:
    train: Rows
    validation: Rows
    test: Rows


def derive_seed(job_seed: int, site: str, purpose: str, round: int = 0) -> int:
    """The only source of randomness in learning, so that any step can be repeated exactly."""
    digest = hashlib.sha256(repr((job_seed, site, purpose, round)).encode()).digest()
    return int.from_bytes(digest[:4], "little")


def split_rows(
    labels: Labels, patients: Labels | None, test_share: float, validation_share: float, seed: int
) -> Split:
    """Stratified, with each patient on one side. The test rows ignore `validation_share`."""
    random = np.random.default_rng(seed)
    rows = np.arange(len(labels))
    patients = rows if patients is None else patients
    test = _hold_out(labels, patients, test_share, random)
    rest = rows[~test]
    validation = _hold_out(labels[rest], patients[rest], validation_share, random)
    return Split(train=rest[~validation], validation=rest[validation], test=rows[test])


def _hold_out(
    labels: Labels, patients: Labels, share: float, random: np.random.Generator
) -> NDArray[np.bool_]:
    """Line the patients up by stratum and take them at even intervals from a random start.

    Every stratum gives its share to within one patient, and on average exactly, so the pooled
    rows keep their prevalence even when most sites have only one or two cases.
    """
    _, patient, visits = np.unique(patients, return_inverse=True, return_counts=True)
    rarity = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    rarest_class = np.zeros(len(visits), dtype=np.intp)
    np.maximum.at(rarest_class, patient, rarity[labels])
    rarest_visits = np.bincount(patient, weights=rarity[labels] == rarest_class[patient])
    order = np.lexsort((random.random(len(visits)), visits, rarest_visits, rarest_class))
    held = np.zeros(len(visits), dtype=np.bool_)
    if len(visits) > 1:
        held[order] = np.diff(np.floor(random.random() + share * np.arange(len(visits) + 1))) > 0
    return held[patient]
