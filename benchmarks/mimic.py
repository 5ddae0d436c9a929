"""Time and peak memory of `rarefed mimic` on the MIMIC-III demo, repeated many times.

    python benchmarks/mimic.py DEMO_FOLDER [--times 30]

Each copy gets patient, admission and stay ids of its own. The files are written as the full
release's are: gzipped, with upper-case quoted headers.
"""

import argparse
import gzip
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

FILES = ("PATIENTS", "ADMISSIONS", "ICUSTAYS", "PRESCRIPTIONS", "LABEVENTS", "CHARTEVENTS")
IDS = ("subject_id", "hadm_id", "icustay_id")
ID_STEP = 1_000_000
FULL_CHART_ROWS = 330_712_483


def repeat(demo: Path, name: str, folder: Path, times: int) -> int:
    """Write `times` copies of one table's rows, and return how many rows that makes."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv

    source = next(demo.glob(f"{name}.csv*"))
    names = pyarrow.csv.open_csv(source).schema.names
    types = {column: pa.int64() if column in IDS else pa.string() for column in names}
    options = pyarrow.csv.ConvertOptions(
        column_types=types, null_values=[""], strings_can_be_null=True
    )
    table = pyarrow.csv.read_csv(source, convert_options=options)
    with gzip.open(folder / f"{name}.csv.gz", "wb", compresslevel=1) as file:
        for copy in range(times):
            shifted = {
                column.upper(): pc.add(table[column], copy * ID_STEP)
                if column in IDS
                else table[column]
                for column in names
            }
            pyarrow.csv.write_csv(
                pa.table(shifted), file, pyarrow.csv.WriteOptions(include_header=copy == 0)
            )
    return len(table) * times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    parser.add_argument("--times", type=int, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # In another process, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            rows = {
                n: pool.submit(repeat, arguments.demo, n, folder, arguments.times).result()
                for n in FILES
            }
        start = time.perf_counter()
        command = subprocess.Popen(
            [sys.executable, "-m", "rarefed", "mimic", folder, "--out", folder / "table.csv"]
        )
        _, status, usage = os.wait4(command.pid, 0)
        seconds = time.perf_counter() - start
    if status:
        sys.exit("rarefed mimic failed")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    charts = rows["CHARTEVENTS"]
    print(f"{charts:,} chart rows and {rows['LABEVENTS']:,} lab rows on {os.cpu_count()} cores")
    print(f"{seconds:.1f} s, peak memory {peak_bytes / 1e6:.0f} MB")
    print(f"At this rate the full release takes {seconds * FULL_CHART_ROWS / charts / 60:.0f} min")


if __name__ == "__main__":
    main()
