"""A job's progress on standard error: a live bar on a terminal, plain lines elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from rarefed_common.job import Job
from rarefed_common.measures import History, StepRecord


class JobProgress:
    def __init__(self, job: Job, bar: Progress) -> None:
        self._job, self._bar = job, bar
        self._task = bar.add_task(job.name, total=job.training.rounds, detail="starting")
        self._history = History(job.convergence)
        self._last_note = ""

    def __call__(self, step: StepRecord) -> None:
        self._history.add(step)
        self._last_note = ""
        latest = self._history.latest
        scores = [f"{name} {latest[name]:.4f}" for name in ("loss", "f1", "auc") if name in latest]
        detail = "  ".join([*scores, f"{len(step.sites)} sites"])
        self._bar.update(self._task, completed=self._history.round, detail=detail)
        if self._bar.disable:
            scored = [measures.round for measures in step.published if "loss" in measures.values]
            if scored:
                self._print(f"round {scored[-1]}/{self._job.training.rounds}  {detail}")
            elif not step.round:
                self._print(f"{step.kind}  {len(step.sites)} sites")

    def note(self, text: str) -> None:
        """Say why nothing moves, once."""
        if text and text != self._last_note:
            self._last_note = text
            self._print(text)

    def _print(self, text: str) -> None:
        self._bar.console.out(f"{self._job.name}: {text}", highlight=False)


@contextmanager
def show_progress(job: Job) -> Iterator[JobProgress]:
    console = Console(stderr=True)
    bar = Progress(
        TextColumn("{task.description:<11}", markup=False),
        BarColumn(bar_width=None),
        MofNCompleteColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
        TimeElapsedColumn(),
        console=console,
        disable=not console.is_terminal,
        refresh_per_second=5,
    )
    if bar.disable:
        yield JobProgress(job, bar)
    else:
        with bar:
            yield JobProgress(job, bar)
