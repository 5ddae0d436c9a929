"""Two ways to do without federation. Both are scored on the very rows that test a federated run."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, fields

import numpy as np
from sklearn.metrics import roc_auc_score

from rarefed_client.fitted import Fitted
from rarefed_client.learning import scores
from rarefed_client.learning.split import Labels, Split
from rarefed_client.program import SiteProgram
from rarefed_client.records import Records
from rarefed_client.risk_model import RiskModel
from rarefed_client.site_data import SiteData
from rarefed_common.encoding import Floats
from rarefed_common.errors import TrainingError
from rarefed_common.job import Job
from rarefed_lab.plain_sum import run_steps
from rarefed_lab.study.cases import joined
from rarefed_lab.study.orders import Outcome, Scores


class _Solo(SiteProgram):
    """A site that runs the job's steps with no other."""

    @property
    def split(self) -> Split:
        return self._site.split

    @split.setter
    def split(self, split: Split) -> None:
        self._site.split = split

    def fit(self) -> Fitted:
        last = deque(run_steps(self._job, {self._site.name: self}), maxlen=1).pop()
        return Fitted.from_parts(self._job, last.parts)


@dataclass(frozen=True)
class _Tested:
    labels: Labels
    probabilities: Floats
    at_half: Floats
    """A confusion matrix, as is the next."""
    tuned: Floats


def pooled(job: Job, sites: Mapping[str, SiteData], device: str) -> Outcome:
    """One model from all sites' training rows, as if they could be brought together."""
    tables = _tables(sites)
    splits = [_Solo(job, name, rows, device=device).split for name, rows in tables.items()]
    firsts = np.cumsum([0, *map(len, tables.values())])[:-1]
    program = _Solo(job, "pooled", joined(list(tables.values())), device=device)
    program.split = Split(
        *(
            np.concatenate([getattr(s, part.name) + n for s, n in zip(splits, firsts, strict=True)])
            for part in fields(Split)
        )
    )
    fitted = program.fit()
    return Outcome(at_half=fitted.metrics_at_half, tuned=fitted.metrics)


def alone(job: Job, sites: Mapping[str, SiteData], device: str) -> Outcome:
    """Each site's own model on its own patients. Their predictions are pooled, not their rates."""
    tested = [_alone(job, name, rows, device) for name, rows in _tables(sites).items()]
    labels = np.concatenate([site.labels for site in tested])
    auc: Scores = {"auc": _auc(labels, np.concatenate([site.probabilities for site in tested]))}
    return Outcome(
        at_half=scores.rates(np.sum([site.at_half for site in tested], axis=0)) | auc,
        tuned=scores.rates(np.sum([site.tuned for site in tested], axis=0)) | auc,
    )


def _tables(sites: Mapping[str, SiteData]) -> dict[str, Records]:
    tables = {name: rows for name, rows in sites.items() if isinstance(rows, Records)}
    assert len(tables) == len(sites), "the grid gives images no such baseline"
    return tables


def _alone(job: Job, name: str, records: Records, device: str) -> _Tested:
    assert records.labels is not None
    program, classes = _Solo(job, name, records, device=device), len(job.data.classes)
    test = program.split.test
    labels = records.labels[test]
    try:
        fitted = program.fit()
    except TrainingError:
        # Too few rows or cases to learn from: all that the site knows is its own rate.
        counts = np.bincount(records.labels[program.split.train], minlength=classes)
        confusion = scores.confusion_matrix(labels, np.full(len(test), counts.argmax()), classes)
        return _Tested(labels, np.tile(counts / counts.sum(), (len(test), 1)), confusion, confusion)
    assert isinstance(fitted.model, RiskModel)
    confusions = (np.array(each, float) for each in (fitted.confusion_at_half, fitted.confusion))
    return _Tested(labels, fitted.model.probabilities(records)[test], *confusions)


def _auc(labels: Labels, probabilities: Floats) -> float | None:
    classes = probabilities.shape[1]
    areas = [
        roc_auc_score(labels == label, probabilities[:, label])
        for label in range(1 if classes == 2 else 0, classes)
        if 0 < np.count_nonzero(labels == label) < len(labels)
    ]
    return float(np.mean(areas)) if areas else None
