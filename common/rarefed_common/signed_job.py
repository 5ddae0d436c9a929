"""A job with a unique id, authenticated by an operator under the federation key."""

import json
import re
import secrets

from rarefed_common.errors import ProtocolError, RarefedError
from rarefed_common.federation_key import FederationKey, Keyring, digest
from rarefed_common.job import Job, make_job
from rarefed_common.limits import MAX_JOB_BYTES
from rarefed_proto import sum_pb2 as pb

_JOB_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}")  # it names a folder at each site


def sign_job(job: Job, key: FederationKey) -> pb.SignedJob:
    signed = pb.SignedJob(
        id=f"{job.name}-{secrets.token_hex(4)}",
        spec=job.model_dump_json().encode(),
        epoch=key.epoch,
    )
    read_job(signed)
    signed.seal = key.seal(job_hash(signed), b"")
    return signed


def job_hash(signed: pb.SignedJob) -> bytes:
    return digest("job", signed.id, signed.spec, signed.epoch)


def read_job(signed: pb.SignedJob) -> Job:
    """The job, unverified: all that the coordinator can do."""
    if not _JOB_ID.fullmatch(signed.id):
        raise ProtocolError("The job's id is malformed.")
    if len(signed.spec) > MAX_JOB_BYTES:
        raise RarefedError(f"The job is over {MAX_JOB_BYTES} bytes. Use fewer columns or levels.")
    try:
        settings = json.loads(signed.spec)
    except (ValueError, RecursionError):
        raise ProtocolError("The job is not JSON.") from None
    return make_job(settings)


def verify_job(signed: pb.SignedJob, keyring: Keyring) -> Job:
    keyring.at(signed.epoch).unseal(job_hash(signed), signed.seal)
    return read_job(signed)
