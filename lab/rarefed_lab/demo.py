"""The resampling paper's comparison, on ten hospitals of real patients."""

import tomllib
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rarefed_common.files import write_atomically
from rarefed_common.job import Job, make_job
from rarefed_lab import demo_data
from rarefed_lab.local import local_federation
from rarefed_lab.report import comparison_rows, write_comparison
from rarefed_lab.results import Result, check_out_dir
from rarefed_lab.status_text import columns

METHODS = ("none", "smote", "undersample", "hybrid")


def run_demo(out: Path, overrides: Sequence[str] = (), device: str = "auto") -> str:
    """Train once per method through real daemons. Returns the closing summary."""
    check_out_dir(out)
    hospitals = demo_data.write_hospitals(out / "hospitals")
    job_text = demo_data.demo_job(hospitals)
    write_atomically(out / "job.toml", job_text.encode())
    jobs = method_jobs(job_text, overrides)
    data = {path.stem: path for path in hospitals}
    with local_federation(data, jobs, device=device, share_scores=True) as federation:
        return compare(jobs, partial(federation.run, credit=demo_data.CREDIT), out)


def method_jobs(job_text: str, overrides: Sequence[str] = ()) -> list[Job]:
    """One job for each method, named after it."""
    return [
        make_job(
            tomllib.loads(job_text),
            [*overrides, f"name={method}", f"imbalance.resampling={method}"],
        )
        for method in METHODS
    ]


def compare(jobs: Sequence[Job], run: Callable[[Job, Path], Result], out: Path) -> str:
    """Run each job into a folder of its name, then write the page that compares them."""
    results = {job.name: run(job, out / job.name) for job in jobs}
    write_comparison(results, out / "report.html", demo_data.CREDIT)
    return "\n\n".join(
        [
            columns(comparison_rows(results)),
            demo_data.CREDIT,
            f"Curves: {out / 'report.html'}\nModels and their reports: {out / '<method>'}",
        ]
    )
