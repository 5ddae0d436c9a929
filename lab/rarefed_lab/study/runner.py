"""Answers every cell of a grid, from the runs that are kept or by running them."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically
from rarefed_lab.study import cluster
from rarefed_lab.study.grid import Cell
from rarefed_lab.study.orders import Outcome
from rarefed_lab.study.workers import Answers, run_locally

_KIND = "a study's run"


@dataclass(frozen=True)
class Machines:
    workers: int | None = None
    """Local processes. None is one for each core."""
    ray: str | None = None
    device: str = "auto"
    runs_per_gpu: int = 4

    def check(self) -> None:
        if self.ray and self.workers:
            raise RarefedError("--workers is for this machine. With --ray, the cluster decides.")
        if self.ray:
            cluster.check_address(self.ray)
        if self.device not in ("auto", "cpu") and not (self.ray and self.device == "cuda"):
            from rarefed_client.compute import pick_device  # loads torch

            pick_device(self.device)

    def run(self, cells: Sequence[Cell]) -> Answers:
        if self.ray:
            return cluster.run_on_ray(cells, self.ray, self.device, self.runs_per_gpu)
        import joblib  # unlike the standard library, it knows a container's share of the cores

        return run_locally(cells, self.workers or joblib.cpu_count(), self.device)


def answer(cells: Sequence[Cell], folder: Path, machines: Machines) -> dict[Cell, Outcome]:
    """A finished run is kept in `folder` at once. One that failed is tried again next time."""
    folder.mkdir(parents=True, exist_ok=True)
    runs: dict[str, Cell] = {}
    for cell in cells:
        runs.setdefault(cell.key, cell)
    outcomes = {key: kept for key in runs if (kept := _kept(folder / f"{key}.json"))}
    missing = [cell for key, cell in runs.items() if key not in outcomes]
    with _progress(len(runs), len(outcomes)) as advance:
        if missing:
            with closing(machines.run(missing)) as answers:
                for cell, content in answers:
                    outcome = outcomes[cell.key] = Outcome.parse(
                        content, "A worker's answer", _KIND
                    )
                    if outcome.error is None:
                        write_atomically(folder / f"{cell.key}.json", content)
                    advance(cell, outcome)
    return {cell: outcomes[cell.key] for cell in cells}


def _kept(path: Path) -> Outcome | None:
    if not path.exists():
        return None
    try:
        return Outcome.parse(path.read_bytes(), path, _KIND)
    except RarefedError as error:
        raise RarefedError(f"{error}\nOr delete that file, and the run is repeated.") from None


def time_left(elapsed: float, done: int, left: int) -> str:
    """From the pace so far, which a study's mix of quick and slow runs soon evens out."""
    return f"about {timedelta(seconds=round(elapsed / done * left))} left"


@contextmanager
def _progress(total: int, kept: int) -> Iterator[Callable[[Cell, Outcome], None]]:
    """A live bar on a terminal, and a line for each run elsewhere."""
    console = Console(stderr=True)
    console.out(f"{total:,} runs, of which {kept:,} are kept from before.", highlight=False)
    bar = Progress(
        BarColumn(bar_width=None),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        disable=not console.is_terminal or kept == total,
        refresh_per_second=2,
    )
    task = bar.add_task("starting", total=total, completed=kept)
    started, done = time.monotonic(), 0

    def advance(cell: Cell, outcome: Outcome) -> None:
        nonlocal done
        done += 1
        left = time_left(time.monotonic() - started, done, total - kept - done)
        bar.update(task, advance=1, description=left)
        if outcome.error:
            console.out(
                f"{kept + done}/{total}  {cell.title} failed: {outcome.error}", highlight=False
            )
        elif bar.disable:
            console.out(f"{kept + done}/{total}  {cell.title}  {left}", highlight=False)

    with nullcontext() if bar.disable else bar:
        yield advance
