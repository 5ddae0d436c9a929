"""Commands that prepare data and jobs. None of them sends anything about patients anywhere."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from rarefed.cli.options import Overrides, listed
from rarefed_common.errors import RarefedError
from rarefed_common.limits import MAX_SITES

app = typer.Typer()


def _names(flag: str, help: str) -> Any:
    return typer.Option(flag, metavar="A,B", help=help)


Label = Annotated[
    str | None,
    typer.Option("--label", metavar="COL", help="The outcome's column. Images need none."),
]
Positive = Annotated[
    list[str] | None,
    typer.Option(
        "--positive",
        metavar="VALUE",
        help="The outcome's value, several such as 3,4, or a comparison such as '>0'.",
    ),
]
PatientId = Annotated[
    str | None,
    typer.Option("--patient-id", metavar="COL", help="Keeps each patient's rows together."),
]
Names = list[str] | None


@app.command()
def job(
    data: Annotated[
        list[Path],
        typer.Argument(metavar="DATA...", help="Tables, .npz files or folders of images."),
    ],
    label: Label = None,
    positive: Positive = None,
    drop: Annotated[Names, _names("--drop", "Leave these columns out.")] = None,
    features: Annotated[Names, _names("--features", "Consider only these columns.")] = None,
    keep: Annotated[Names, _names("--keep", "Use these, even if they look unfit.")] = None,
    numeric: Annotated[Names, _names("--numeric", "These hold quantities.")] = None,
    categorical: Annotated[Names, _names("--categorical", "These hold codes or levels.")] = None,
    patient_id: PatientId = None,
    name: Annotated[str | None, typer.Option(help="The job's name; else the label's.")] = None,
) -> None:
    """Print a job file drafted from the data. Remarks go to standard error."""
    from rarefed_client.drafting import Wishes, draft_image_job, draft_job
    from rarefed_lab.image_sets.loading import find_image_set, holds_image_set

    if any(map(holds_image_set, data)):
        sources = [find_image_set(source) for source in data]
        _refuse_for_images(
            drop=drop,
            features=features,
            keep=keep,
            numeric=numeric,
            categorical=categorical,
            patient_id=patient_id,
        )
        draft = draft_image_job(sources, positive or (), name)
    else:
        wishes = Wishes(
            label=_needed(label, data),
            positive=positive or (),
            patient_id=patient_id,
            features=listed(features),
            drop=listed(drop),
            keep=listed(keep),
            numeric=listed(numeric),
            categorical=listed(categorical),
            name=name,
        )
        draft = draft_job(data, wishes)
    _remark(draft.notes)
    sys.stdout.buffer.write(draft.text.encode())  # TOML is UTF-8, whatever the terminal's encoding


@app.command()
def check(
    job_file: Annotated[Path | None, typer.Argument(metavar="JOB", help="The job file.")] = None,
    data: Annotated[Path | None, typer.Argument(metavar="DATA", help="A site's data.")] = None,
    overrides: Overrides = None,
    bundle: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also check this bundle's certificate.")
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="With --bundle, also try to reach the coordinator."),
    ] = None,
) -> None:
    """Show what a site's file holds and whether it fits the job. No network without --server."""
    if server and not bundle:
        raise RarefedError("--server needs --bundle, which holds the certificate to connect with.")
    if job_file and data:
        from rarefed_client.checking import check_file
        from rarefed_common.job import load_job

        _say(check_file(load_job(job_file, overrides or ()), data))
    elif job_file or not bundle:
        raise RarefedError("Name a job file and a data file: rarefed check JOB DATA.")
    if bundle:
        from rarefed_client.diagnosis import diagnose

        _say(diagnose(bundle, server))


@app.command()
def split(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="A table or a set of images.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a CSV or .npz file per site.")],
    label: Label = None,
    by: Annotated[
        str | None, typer.Option(metavar="COL", help="A site per value. For images: writer.")
    ] = None,
    dirichlet: Annotated[
        float | None,
        typer.Option(metavar="A", help="Random class mixes: 0.1 is very uneven, 100 nearly even."),
    ] = None,
    ratio: Annotated[
        float | None,
        typer.Option(metavar="G", help="Thin a table to G to 1, or keep 1/G of minority images."),
    ] = None,
    classes_per_site: Annotated[
        int | None, typer.Option(metavar="S", min=1, help="Give each site only S classes.")
    ] = None,
    minority: Annotated[
        Names,
        _names(
            "--minority", "For --ratio; else the rarest class, or 0,1,3,6 of ten image classes."
        ),
    ] = None,
    sites: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=MAX_SITES,
            help="With --by, the N largest groups, or N pools of writers.",
        ),
    ] = None,
    positive: Positive = None,
    patient_id: PatientId = None,
    seed: Annotated[int, typer.Option(min=0, help="Of the random choices.")] = 0,
    download: Annotated[
        str | None,
        typer.Option(
            metavar="SET", help="First fetch mnist, cifar10, femnist or femnist62 into DATA."
        ),
    ] = None,
) -> None:
    """Split a table or a set of images into a file per site, and print their MID and WCS."""
    from rarefed_lab.image_sets.loading import holds_image_set

    options = (by, dirichlet, ratio, classes_per_site, listed(minority), sites)
    if download or holds_image_set(data):
        from rarefed_lab.image_sets.download import download_set
        from rarefed_lab.split_images import choose_image_scheme, describe_images, split_images

        _refuse_for_images(positive=positive, patient_id=patient_id)
        scheme = choose_image_scheme(*options)
        if download:
            download_set(download, data, lambda line: _remark([line]))
        images = split_images(data, out, scheme, seed)
        _remark(images.notes)
        _say(describe_images(images))
    else:
        from rarefed_lab.split import choose_scheme, describe, split_table

        label = _needed(label, [data])
        table = split_table(
            data, out, choose_scheme(*options), label, positive or (), patient_id, seed
        )
        _remark(table.notes)
        _say(describe(table))


@app.command()
def mimic(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="MIMIC-III's own CSV files.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .csv.gz or .parquet file.")],
) -> None:
    """Build an ICU mortality table from MIMIC-III: a row per adult's first ICU stay."""
    from rarefed_lab.mimic import LABEL, write_table

    table = write_table(folder, out)
    print(f"{out}: {len(table):,} stays, {table[LABEL].sum():,} deaths. The label is {LABEL}.")


def _needed(label: str | None, tables: list[Path]) -> str:
    if label is not None:
        return label
    if absent := [path for path in tables if not path.exists()]:
        raise RarefedError(f"{absent[0]} does not exist.")
    raise RarefedError("A table needs --label COL, the name of its outcome's column.")


def _refuse_for_images(**options: object) -> None:
    for name, value in options.items():
        if value:
            raise RarefedError(
                f"--{name.replace('_', '-')} is for tables. Leave it out for images."
            )


def _say(lines: Iterable[str]) -> None:
    """Print lines that quote a user's text, even where the terminal's encoding lacks a letter."""
    for line in lines:
        print(
            line.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding),
            flush=True,
        )


def _remark(notes: Iterable[str]) -> None:
    for note in notes:
        print(note, file=sys.stderr)
