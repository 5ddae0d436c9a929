"""A finished job's model, measures and cost, and the folder that holds them."""

import json
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self, TypedDict

from rarefed_client.fitted import Fitted
from rarefed_client.model_files import DESCRIPTION_FILE, WEIGHTS_FILE
from rarefed_client.network_model import NetworkModel
from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically
from rarefed_common.job import Job
from rarefed_common.measures import History, StepRecord
from rarefed_common.steps import Measures, Parts
from rarefed_lab.model import ImageModel, Model

FORMAT_VERSION = 1

_EVALUATE = "evaluate"  # the step is named here, as importing it would load torch

_MODEL_FILES = (f"model/{WEIGHTS_FILE}", f"model/{DESCRIPTION_FILE}")
_FILES = (*_MODEL_FILES, "report.html", "result.json")
_SITE_FILES = (*_MODEL_FILES, "own-results.json")


class Round(TypedDict):
    """Measures are of the model as trained, at threshold 0.5; None if too few rows gave them."""

    round: int
    loss: float | None
    accuracy: float | None
    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None
    seconds: float
    bytes_up: int
    bytes_down: int
    sites: list[str]


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    job: Job
    fitted: Fitted
    steps: Sequence[StepRecord]
    history: History
    encrypted: bool
    created: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def from_run(
        cls, job: Job, parts: Parts, steps: Sequence[StepRecord], *, encrypted: bool
    ) -> Self:
        history = History(job.convergence)
        for step in steps:
            history.add(step)
        return cls(job, Fitted.from_parts(job, parts), tuple(steps), history, encrypted)

    def __repr__(self) -> str:
        scores = (f"{name}={value:.3f}" for name, value in self.metrics.items() if value)
        return f"Result({self.job.name!r}, {', '.join(scores)})"

    @property
    def model(self) -> Model | ImageModel:
        fitted = self.fitted.model
        kind = ImageModel if isinstance(fitted, NetworkModel) else Model
        return kind(**{each.name: getattr(fitted, each.name) for each in fields(fitted)})

    @property
    def metrics(self) -> dict[str, float | None]:
        """Of the exported model on the test rows: calibrated, at its tuned threshold."""
        return self.fitted.metrics

    @property
    def metrics_at_half(self) -> dict[str, float | None]:
        """As the papers measure: before calibration, at threshold 0.5."""
        return self.fitted.metrics_at_half

    @property
    def flcr(self) -> int | None:
        return self.history.flcr

    @property
    def cei(self) -> float | None:
        return self.history.cei

    @property
    def mid(self) -> float:
        return self.fitted.mid

    @property
    def wcs(self) -> float:
        return self.fitted.wcs

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    @property
    def sites(self) -> list[str]:
        """Every site that took part in any step."""
        return sorted({site for step in self.steps for site in step.sites})

    @property
    def site_scores(self) -> dict[str, Measures]:
        """The latest scores of each site that opted in to sharing them."""
        latest = {site: scores for step in self.steps for site, scores in step.site_scores.items()}
        return dict(sorted(latest.items()))

    @property
    def rounds(self) -> list[Round]:
        by_round: dict[int, list[StepRecord]] = {}
        for step in self.steps:
            by_round.setdefault(step.round, []).append(step)
        return [self._round(number, steps) for number, steps in by_round.items() if number]

    def _round(self, number: int, steps: Sequence[StepRecord]) -> Round:
        measures = self.history.curve.get(number, {})
        return Round(
            round=number,
            loss=measures.get("loss"),
            accuracy=measures.get("accuracy"),
            precision=measures.get("precision"),
            recall=measures.get("recall"),
            f1=measures.get("f1"),
            auc=measures.get("auc"),
            seconds=sum(step.seconds for step in steps),
            bytes_up=sum(step.bytes_up for step in steps),
            bytes_down=sum(step.bytes_down for step in steps),
            # A round trains first. Its later steps only lose sites, or evaluate at all of them.
            sites=list([step for step in steps if step.kind != _EVALUATE][-1].sites),
        )

    def to_dict(self) -> dict[str, Any]:
        """The content of `result.json`."""
        fitted, history = self.fitted, self.history
        return {
            "format_version": FORMAT_VERSION,
            "rarefed": version("rarefed"),
            "created": self.created.isoformat(timespec="seconds"),
            "encrypted": self.encrypted,
            "sites": self.sites,
            "classes": list(self.job.data.classes),
            "threshold": fitted.model.threshold,
            "prior": fitted.model.prior if isinstance(fitted.model, NetworkModel) else None,
            "metrics": fitted.metrics,
            "confusion": fitted.confusion,
            "calibrated_metrics_at_half": fitted.calibrated_metrics_at_half,
            "metrics_at_half": fitted.metrics_at_half,
            "confusion_at_half": fitted.confusion_at_half,
            "flcr": self.flcr,
            "cei": self.cei,
            "mid": self.mid,
            "wcs": self.wcs,
            "rows": {
                "train": fitted.train_rows,
                "validation": fitted.validation_rows,
                "test": fitted.test_rows,
            },
            "best_round": fitted.best_round,
            "seconds": self.seconds,
            "bytes_up": history.bytes_up,
            "bytes_down": history.bytes_down,
            "rounds": self.rounds,
            "site_scores": {
                site: {"round": scores.round, **scores.values}
                for site, scores in self.site_scores.items()
            },
            "odds_ratio_note": fitted.odds_ratio_note,
            "coefficients": [
                {**each.model_dump(), "odds_ratio": each.odds_ratio, "interval": each.interval}
                for each in fitted.coefficients
            ],
            "job": self.job.model_dump(mode="json"),
        }

    def save(self, out: Path | str, credit: str = "") -> None:
        """Write `model/`, `report.html` and `result.json`. `credit` names the data's makers."""
        from rarefed_lab.report import render_report  # matplotlib is slow to import

        out = Path(out)
        check_out_dir(out)
        out.mkdir(parents=True, exist_ok=True)
        summary = json.dumps(self.to_dict(), indent=2, allow_nan=False) + "\n"
        with tempfile.TemporaryDirectory(prefix=".rarefed-", dir=out) as name:
            draft = Path(name)
            self.model.save(draft / "model")
            write_atomically(draft / "report.html", render_report(self, credit).encode())
            write_atomically(draft / "result.json", summary.encode())
            _replace_run(out, draft)


def check_out_dir(out: Path) -> None:
    """Fail now, and not after a long job, if `out` cannot take a result. It creates nothing."""
    for target in (out / name for name in _FILES):
        folder = next(path for path in target.parents if path.exists() or path.is_symlink())
        if not folder.is_dir():
            raise RarefedError(f"{folder} is not a folder. Move it, or choose another --out.")
        if target.is_dir():
            raise RarefedError(f"{target} is a folder. Move it, or choose another --out.")
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise RarefedError(
                f"Cannot write to {folder}: {error.strerror}. Choose another --out."
            ) from None


def _replace_run(out: Path, draft: Path) -> None:
    """An earlier run's files all go before any new one comes. Nothing else is touched."""
    (out / "model").mkdir(exist_ok=True)
    for site in [path.parent for path in out.glob("sites/*/own-results.json")]:
        _remove(site, _SITE_FILES)
        with suppress(OSError):  # the user's own files keep their folder
            (site / "model").rmdir()
            site.rmdir()
    _remove(out, _FILES)
    for name in _FILES:
        (draft / name).replace(out / name)


def _remove(folder: Path, names: Sequence[str]) -> None:
    for name in reversed(names):
        (folder / name).unlink(missing_ok=True)
