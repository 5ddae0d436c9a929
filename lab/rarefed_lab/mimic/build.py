"""Streams the files through DuckDB in bounded memory, and shows how far it is."""

import glob
import gzip
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from pathlib import Path

import duckdb
import joblib
import pandas as pd
from rich.console import Console
from rich.progress import Progress

from rarefed_common.errors import DataError, RarefedError
from rarefed_common.files import write_atomically
from rarefed_lab.mimic.queries import RESULT, STAGES

_MEMORY_LIMIT = "1GB"
_MAX_THREADS = 4  # each holds buffers of its own
_POLL_SECONDS = 0.2
_LOG_SECONDS = 10

_WRITERS: dict[str, Callable[[pd.DataFrame], bytes]] = {
    ".csv": lambda table: table.to_csv(index=False).encode(),
    ".csv.gz": lambda table: gzip.compress(table.to_csv(index=False).encode()),
    ".parquet": lambda table: table.to_parquet(index=False),
}


def write_table(folder: Path, out: Path) -> pd.DataFrame:
    files = _find_files(folder)
    suffix = next((suffix for suffix in _WRITERS if out.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise RarefedError(f"--out {out}: end the name in one of {', '.join(_WRITERS)}.")
    if out.resolve() in map(Path.resolve, files.values()):
        raise RarefedError(f"--out {out} is one of MIMIC-III's own files. Choose another name.")
    out.parent.mkdir(parents=True, exist_ok=True)
    # Anything that DuckDB spills is patient data, so it stays where the result will be.
    with tempfile.TemporaryDirectory(prefix=".mimic-", dir=out.parent) as spill:
        table = _build(files, spill)
    if table.empty:
        raise DataError(f"{folder} holds no adult's ICU stay. Are its files from one release?")
    write_atomically(out, _WRITERS[suffix](table))
    return table


def _find_files(folder: Path) -> dict[str, Path]:
    present = {path.name.upper(): path for path in folder.iterdir()}
    files = {}
    for name in STAGES:
        path = present.get(f"{name}.CSV") or present.get(f"{name}.CSV.GZ")
        if path is None:
            raise DataError(
                f"{folder} has no {name}.csv or {name}.csv.gz. "
                "Name the folder that holds MIMIC-III's files as they were downloaded."
            )
        files[name] = path
    return files


def _build(files: dict[str, Path], spill: str) -> pd.DataFrame:
    with duckdb.connect(
        config={
            "memory_limit": _MEMORY_LIMIT,
            "threads": min(_MAX_THREADS, joblib.cpu_count()),
            "temp_directory": spill,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
        }
    ) as database:
        database.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        for name, (table, query) in STAGES.items():
            _stream(database, f"CREATE TABLE {table} AS {query}", files[name])
        return database.execute(RESULT).df()


def _stream(database: duckdb.DuckDBPyConnection, query: str, path: Path) -> None:
    with ThreadPoolExecutor(1) as worker, _progress(path.name) as show:
        running = worker.submit(database.execute, query, {"file": glob.escape(str(path.resolve()))})
        try:
            while not wait([running], _POLL_SECONDS).done:
                show(max(0.0, database.query_progress()))
            running.result()
        except KeyboardInterrupt:
            database.interrupt()
            raise
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise DataError(
                f"{path} is not as MIMIC-III publishes it: {cause}\nDownload the file again."
            ) from None


@contextmanager
def _progress(name: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and a line now and then elsewhere."""
    console = Console(stderr=True, highlight=False)
    if console.is_terminal:
        with Progress(console=console) as bar:
            task = bar.add_task(name.ljust(20), total=100)
            yield lambda percent: bar.update(task, completed=percent)
            bar.update(task, completed=100)
        return
    logged = time.monotonic()

    def log(percent: float) -> None:
        nonlocal logged
        if time.monotonic() - logged >= _LOG_SECONDS:
            logged = time.monotonic()
            console.print(f"{name}: {percent:.0f}%")

    console.print(f"Reading {name}")
    yield log
