"""Commands that set up a consortium, change its members, and approve jobs at a hospital."""

from pathlib import Path
from typing import Annotated

import typer

from rarefed.cli.options import BundleDir, JobFile, Overrides, listed
from rarefed_common.errors import RarefedError

app = typer.Typer()
enroll = typer.Typer(no_args_is_help=True, rich_markup_mode=None)
app.add_typer(enroll, name="enroll", help="Add or renew a member. Its key never leaves home.")

AuthorityDir = Annotated[
    Path,
    typer.Option(
        "--authority", metavar="DIR", envvar="RAREFED_AUTHORITY", help="The authority's folder."
    ),
]
ServerNames = Annotated[
    list[str] | None,
    typer.Option(
        "--server-name",
        metavar="HOST",
        help="A DNS name or IP address at which members dial the coordinator. "
        "Repeatable or comma-separated.",
    ),
]
OutFile = Annotated[Path, typer.Option("--out", metavar="FILE", help="The file to write.")]


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    sites: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B,C", help="Sites whose bundles to make here. Others can enrol."),
    ] = None,
    server_names: ServerNames = None,
) -> None:
    """Create a consortium: its authority, and a bundle for each member."""
    from rarefed_common.authority import create_consortium
    from rarefed_common.bundle import read_authority_certificate
    from rarefed_common.enrolment import authority_fingerprint

    names = listed(sites)
    create_consortium(folder, names, listed(server_names))
    uses = {
        "authority": "issues and revokes certificates; back it up, keep it off the coordinator",
        "coordinator": "for `rarefed server`; the only folder that belongs on that machine",
        "operator": "for `rarefed submit`; holds the federation key",
        **dict.fromkeys(names, "for that site's `rarefed client`; holds the federation key"),
    }
    width = max(len(str(folder / name)) for name in uses)
    for name, use in uses.items():
        print(f"{folder / name!s:{width}}  {use}")
    authority = read_authority_certificate(folder / "authority")
    print(f"Authority fingerprint: {authority_fingerprint(authority)}")


@enroll.command()
def request(
    bundle: BundleDir,
    out: OutFile,
    name: Annotated[
        str | None,
        typer.Option(
            "--name", metavar="NAME", help="Your site's name, or operator-NAME. Not for a renewal."
        ),
    ] = None,
    server_names: ServerNames = None,
) -> None:
    """At the member: make a private key, and a request to send to the administrator."""
    from rarefed_common.enrolment import Request, make_request

    Request.check_replaceable(out)
    made = make_request(bundle, name, listed(server_names))
    made.save(out)
    print(f"Send {out} to the administrator, and read out this fingerprint for {made.name}.")
    print(f"Request fingerprint: {made.fingerprint}")


@enroll.command("approve")
def approve_member(
    request_file: Annotated[Path, typer.Argument(metavar="REQUEST")],
    authority: AuthorityDir,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="The member that you mean to admit.")
    ],
    fingerprint: Annotated[
        str, typer.Option(metavar="HEX", help="The request's, as the member read it out to you.")
    ],
    out: OutFile,
    days: Annotated[
        int, typer.Option(min=1, max=3650, help="How long the certificate is valid.")
    ] = 730,
) -> None:
    """At the authority: certify a request, and write the answer to send back."""
    from datetime import timedelta

    from rarefed_common.bundle import read_authority_certificate
    from rarefed_common.certificates import identify
    from rarefed_common.enrolment import Answer, Request, approve_request, authority_fingerprint

    Answer.check_replaceable(out)
    asked = Request.read(request_file, "a request from `rarefed enroll request`")
    answer = approve_request(authority, asked, name, fingerprint, timedelta(days))
    answer.save(out)
    member = identify(answer.certificate.encode())
    hosts = f" at {', '.join(asked.server_names)}" if asked.server_names else ""
    print(f"Certified {member.name} ({member.role}){hosts} until {member.expires:%Y-%m-%d}.")
    print(f"Send {out} back, and read out this fingerprint.")
    print(f"Authority fingerprint: {authority_fingerprint(read_authority_certificate(authority))}")


@enroll.command()
def accept(
    answer: Annotated[Path, typer.Argument(metavar="ANSWER")],
    bundle: BundleDir,
    fingerprint: Annotated[
        str | None,
        typer.Option(
            metavar="HEX",
            help="The authority's, as the administrator read it out to you. Not for a renewal.",
        ),
    ] = None,
) -> None:
    """At the member: complete the bundle with the administrator's answer."""
    from rarefed_common.enrolment import accept_answer

    member = accept_answer(bundle, answer, fingerprint)
    print(f"{bundle} is the bundle of {member.name}, valid until {member.expires:%Y-%m-%d}.")
    if member.role == "coordinator":
        print("Restart `rarefed server` to use it.")


@app.command()
def revoke(
    names: Annotated[list[str], typer.Argument(metavar="NAME...")],
    authority: AuthorityDir,
    bundle: Annotated[
        Path | None,
        typer.Option(metavar="DIR", envvar="RAREFED_BUNDLE", help="An operator's bundle."),
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", envvar="RAREFED_SERVER", help="The coordinator."),
    ] = None,
) -> None:
    """Cut members off, and move the others to a new federation key.

    It succeeds only once the coordinator has confirmed. It is safe to repeat.
    """
    from rarefed_common.authority import open_authority
    from rarefed_common.bundle import MEMBERSHIP_FILE
    from rarefed_lab.operator import Operator

    names = listed(names)
    with open_authority(authority) as opened:
        notice = opened.revoke(names)
    who = ", ".join(names)
    try:
        if bundle is None or server is None:
            raise RarefedError("Give --bundle (an operator's) and --server.")
        with Operator(bundle, server) as operator:
            notice.check_adopted(operator.exchange_notice(notice.signed))
    except (RarefedError, OSError) as error:
        raise RarefedError(
            f"NOT cut off yet: {who}. The coordinator has not confirmed the revocation. {error}\n"
            f"Then repeat this command, or copy {authority / MEMBERSHIP_FILE} into its bundle."
        ) from None
    print(f"Cut off: {who}. The coordinator confirmed it, and the key epoch is now {notice.epoch}.")


@app.command()
def approve(
    job: JobFile,
    policy: Annotated[
        Path, typer.Option(metavar="FILE", envvar="RAREFED_POLICY", help="Your site's policy file.")
    ],
    overrides: Overrides = None,
) -> None:
    """At a hospital: approve exactly this job. A running daemon needs no restart."""
    from rarefed_client.policy import approve_job, load_policy
    from rarefed_common.job import load_job

    loaded = load_job(job, overrides or ())
    print(f"Approved job '{loaded.name}' ({approve_job(loaded, policy)[:16]}) in {policy}.")
    if not load_policy(policy).require_approval:
        print("This policy also takes jobs without approval. Add: require_approval = true")
