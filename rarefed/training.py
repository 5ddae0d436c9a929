"""Training, for Python: in this process, or in a real federation on this machine."""

import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from rarefed.jobs import Settings, Tables, list_tables, load_job
from rarefed_client.tables import site_name
from rarefed_client.tables.names import safe_name
from rarefed_common.job import Job
from rarefed_lab.progress import show_progress
from rarefed_lab.results import Result
from rarefed_lab.sites import check_sites, check_source


def simulate(
    job: Job | str | PathLike[str],
    sites: Tables,
    out: str | PathLike[str] | None = None,
    *,
    settings: Settings | None = None,
    device: str = "auto",
    threads: int = 1,
    allow_factory: str | None = None,
    progress: bool = True,
) -> Result:
    """Train in this process, without encryption. The model equals `run`'s bit for bit.

    `sites` are DataFrames, files or folders of images, in a list or by site name. Nothing is
    written without `out`. A job that names a factory runs only if `allow_factory` names it too.
    """
    from rarefed_lab.simulate import simulate

    job = load_job(job, settings)
    tables, folder = _name_tables(job, sites), None if out is None else Path(out)
    with show_progress(job) if progress else nullcontext() as on_step:
        return simulate(
            job,
            tables,
            folder,
            device=device,
            threads=threads,
            allow_factory=allow_factory,
            on_step=on_step,
        )


def run(
    job: Job | str | PathLike[str],
    sites: Tables,
    out: str | PathLike[str] | None = None,
    *,
    settings: Settings | None = None,
    device: str = "auto",
    threads: int = 1,
    allow_factory: str | None = None,
) -> Result:
    """Train in a real federation on this machine: separate processes, TLS and Paillier.

    Each daemon reads a file, so DataFrames lie in a private temporary folder meanwhile.
    """
    from rarefed_lab.local import run_job

    job = load_job(job, settings)
    tables, folder = _name_tables(job, sites), None if out is None else Path(out)
    with tempfile.TemporaryDirectory(prefix="rarefed-") as scratch:
        files = {site: _as_file(job, table, Path(scratch), site) for site, table in tables.items()}
        return run_job(
            job, files, folder, device=device, threads=threads, allow_factory=allow_factory
        )


def _name_tables(job: Job, sites: Tables) -> dict[str, Path | pd.DataFrame]:
    tables = list_tables(sites)
    if isinstance(sites, Mapping):
        names = [safe_name(str(key)) or str(key) for key in sites]
    else:
        names = [
            site_name(table) if isinstance(table, Path) else f"site-{number}"
            for number, table in enumerate(tables, start=1)
        ]
    check_sites(job, names)
    return dict(zip(names, tables, strict=True))


def _as_file(job: Job, table: Path | pd.DataFrame, folder: Path, site: str) -> Path:
    if isinstance(table, Path):
        check_source(job, table)  # before any daemon starts
        return table
    path = folder / f"{site}.parquet"
    # Parquet needs one type in a column, which only a column of objects can break.
    texts = {name: "string" for name, kind in table.dtypes.items() if kind == np.dtype(object)}
    table.astype(texts).rename(columns=str).to_parquet(path, index=False)
    return path
