"""The sites of a run on one machine, checked against the job before any work starts."""

from collections.abc import Collection, Sequence
from pathlib import Path

from rarefed_client.tables import site_name
from rarefed_client.tables.sources import origin_of
from rarefed_common.errors import RarefedError
from rarefed_common.job import Job
from rarefed_common.limits import MAX_SITES, MIN_COHORT
from rarefed_common.names import check_distinct, check_site_name


def name_sites(job: Job, files: Sequence[Path]) -> dict[str, Path]:
    """Each file under its site's name, in the order of the names."""
    sites: dict[str, Path] = {}
    for path in files:
        check_source(job, path)
        name = site_name(path)
        if name in sites:
            raise RarefedError(
                f"{sites[name]} and {path} would both be the site '{name}'.\n"
                "A site is named after its file: give each file once, under its own name."
            )
        sites[name] = path
    check_sites(job, sites)
    return dict(sorted(sites.items()))


def check_source(job: Job, path: Path) -> None:
    """Refuse a missing file and, for a table, a folder or bad settings beside it."""
    if not job.on_images:
        origin_of(path)
    elif not path.exists():
        raise RarefedError(f"{path} does not exist.")


def check_sites(job: Job, names: Collection[str]) -> None:
    count = len(names)
    if count < MIN_COHORT:
        raise RarefedError(
            f"A federation needs at least {MIN_COHORT} sites, not {count}: with fewer, a sum gives "
            "its parts away.\nGive one table per site. `rarefed split` divides a single table."
        )
    if count > MAX_SITES:
        raise RarefedError(f"A federation has at most {MAX_SITES} sites, not {count}. Merge some.")
    for key, wanted in (
        ("training.sites_per_round", job.training.sites_per_round),
        ("federation.min_sites", job.federation.min_sites),
    ):
        if wanted and wanted > count:
            raise RarefedError(f"{key} is {wanted}, but there are only {count} sites. Lower it.")
    for name in names:
        check_site_name(name)
    check_distinct(names)
