"""A name for exactly one job, which a hospital can approve before or after it is submitted."""

import json

from rarefed_common.federation_key import digest
from rarefed_common.job import Job


def fingerprint(job: Job) -> str:
    """A hash of every setting, defaults included. Comments, spacing and key order do not count.

    Nor does a setting that is unset, so that a release can add one and keep approvals valid.
    """
    canonical = json.dumps(
        job.model_dump(mode="json", exclude_none=True), sort_keys=True, separators=(",", ":")
    )
    return digest("rarefed job", canonical).hex()
