"""The sizes and thresholds of one secure sum, on which both sides must agree."""

from collections.abc import Collection
from dataclasses import dataclass

from rarefed_common.federation_key import SEAL_OVERHEAD
from rarefed_common.job import Job
from rarefed_common.keystream import SEED_BYTES
from rarefed_common.limits import MAX_SITES, MIN_COHORT
from rarefed_common.steps import Cohort, Plan
from rarefed_proto import sum_pb2 as pb

TAG_PRIME_BITS = 128
TAG_SLOT_BITS = TAG_PRIME_BITS + (MAX_SITES - 1).bit_length()
PUBLIC_KEY_BYTES = 32
SHARE_BYTES = 33
SHARE_PAIR_BYTES = 2 * SHARE_BYTES + 16  # a self-mask share and a mask-key share, under AES-GCM
SEALED_SEED_BYTES = SEED_BYTES + SEAL_OVERHEAD


@dataclass(frozen=True)
class Packing:
    """How a tagged vector is cut into plaintexts, so that a cohort's sum never wraps modulo n."""

    vector_bits: int
    key_bits: int
    cohort_size: int

    @property
    def total_bits(self) -> int:
        return self.vector_bits + TAG_SLOT_BITS

    @property
    def plaintext_bits(self) -> int:
        return self.key_bits - 1 - self.cohort_size.bit_length()

    @property
    def count(self) -> int:
        return -(-self.total_bits // self.plaintext_bits)


def majority(sites: int) -> int:
    return max(MIN_COHORT, sites // 2 + 1)


def threshold(roster: Collection[pb.Advert]) -> int:
    """The fewest survivors, and the fewest releases, with which a sum may be opened."""
    return max([majority(len(roster)), *(advert.min_cohort for advert in roster)])


def release_bytes(sharers: int) -> int:
    return sharers * SHARE_BYTES + SEAL_OVERHEAD


def fewest_sites(job: Job, plan: Plan) -> int:
    """The floor that the job itself puts under a step's cohort."""
    floor = job.federation.min_sites or MIN_COHORT
    if plan.cohort is Cohort.ALL:
        return floor
    return min(floor, job.training.sites_per_round or floor)
