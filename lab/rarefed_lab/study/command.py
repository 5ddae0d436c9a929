"""A study from its file to its folder."""

import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rarefed_client.tables.table import counted
from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically
from rarefed_lab.status_text import columns
from rarefed_lab.study.cases import GIVEN, load_cases
from rarefed_lab.study.file import Study
from rarefed_lab.study.grid import lay_out
from rarefed_lab.study.runner import Machines, answer

_RUNS = "runs"
_REPORT = "report.html"


@dataclass(frozen=True)
class Ending:
    summary: str
    failed: int


def describe(study: Study) -> str:
    """The grid, without reading any data."""
    rows = [["Data", "Splits"]]
    rows += [[name, ", ".join(data.splits) or GIVEN] for name, data in study.data.items()]
    return "\n".join(
        [
            columns(rows),
            f"Methods: {', '.join(study.methods)}",
            f"Baselines: {', '.join(study.baselines) or 'none'}",
            f"{counted(study.seeds, 'seed')}, {counted(study.size, 'row')} in runs.csv",
        ]
    )


def run_study(study: Study, out: Path, machines: Machines, overrides: Sequence[str] = ()) -> Ending:
    if not all(map(importlib.util.find_spec, ("pingouin", "statsmodels"))):
        raise RarefedError('Studies need their statistics. Run: pip install "rarefed[study]"')
    _check_out(out)
    machines.check()
    cells = lay_out(study, load_cases(study), overrides)
    outcomes = answer(cells, out / _RUNS, machines)

    from rarefed_lab.study import analysis, conclusion, page, tables  # slow to import

    analyses = analysis.analyse(outcomes)
    tables.write_tables(analyses, out)
    write_atomically(out / _REPORT, page.render_study(study.name, analyses).encode())
    blocks = [
        f"{each.title}\n{columns(page.measure_rows(each))}\n" + "\n".join(conclusion.conclude(each))
        for each in analyses
    ]
    blocks += [conclusion.NOISE, f"Report: {out / _REPORT}\nTables: {out / '*.csv'}"]
    failed = sum(bool(outcome.error) for outcome in outcomes.values())
    return Ending("\n\n".join(blocks), failed)


def _check_out(out: Path) -> None:
    """A study writes files with everyday names, such as sites.csv, so it needs its own folder."""
    if out.is_dir() and not (out / _RUNS).is_dir():
        if taken := [*out.glob("*.csv"), *out.glob(_REPORT)]:
            raise RarefedError(
                f"{out} already holds {taken[0].name}, and no study. Choose another --out."
            )
    elif out.exists() and not out.is_dir():
        raise RarefedError(f"{out} is not a folder. Move it, or choose another --out.")
