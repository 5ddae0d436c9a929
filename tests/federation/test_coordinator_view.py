"""Everything that the coordinator receives and stores during a real training job."""

import gmpy2
import numpy as np
import pytest

from rarefed_client.program import SiteProgram
from rarefed_client.tables import read_records
from rarefed_common.encoding import split_bits
from rarefed_common.job import load_job
from rarefed_common.measures import PUBLISHABLE
from rarefed_common.sealed_state import unseal_final
from rarefed_common.sum_rules import TAG_SLOT_BITS, Packing
from rarefed_lab.plain_sum import run_steps
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.coordinator_pb2 import JobStatus
from tests.memory_federation import MemoryFederation, ToyHost
from tests.process_federation import JOB, write_site


class RealHost(ToyHost):
    def __init__(self, name, job, data):
        super().__init__(name)
        self.real = SiteProgram(job, name, read_records(data, job.data), device="cpu")

    def program(self, job_id, job):
        return self.real


@pytest.fixture(scope="module")
def view(tmp_path_factory, federation_key):
    folder = tmp_path_factory.mktemp("view")
    (folder / "job.toml").write_text(JOB)
    job = load_job(folder / "job.toml", ["training.rounds=3"])
    data = {name: write_site(folder / f"{name}.csv", seed) for seed, name in enumerate("abc")}
    hosts = {name: RealHost(name, job, path) for name, path in data.items()}
    view = MemoryFederation(federation_key, hosts=hosts, store_file=folder / "state" / "db")
    view.received = []
    view.on_up = lambda site, message: view.received.append((site, message)) or message
    view.submit(job)
    assert view.run().state == JobStatus.FINISHED
    # Read while open, the write-ahead log still has every page that was ever written.
    stored = [path.read_bytes() for path in (folder / "state").iterdir()]
    view.everything = b"".join([*stored, *(m.SerializeToString() for _, m in view.received)])
    view.plain = list(run_steps(job, {name: RealHost(name, job, data[name]).real for name in data}))
    view.data = data
    return view


def test_even_the_federation_key_does_not_turn_an_upload_into_its_update(view):
    phe_key = view.key.paillier.to_phe()
    uploads = [
        m.upload.ciphertexts for site, m in view.received if site == "a" and m.HasField("upload")
    ]
    differing = compared = 0
    for upload, step in zip(uploads, view.plain, strict=True):
        packing = Packing(step.plan.vector_bits, 3072, 3)
        # The first plaintext of each is enough, and `phe` is slow.
        decrypted = phe_key.raw_decrypt(int.from_bytes(upload[:768], "little")) >> TAG_SLOT_BITS
        update = gmpy2.f_mod_2exp(
            step.contributions["a"].vector << TAG_SLOT_BITS, packing.total_bits
        )
        unmasked = split_bits(update, packing.plaintext_bits, packing.count)[0] >> TAG_SLOT_BITS
        assert decrypted != unmasked
        differing += (decrypted ^ unmasked).bit_count()
        compared += min(packing.total_bits, packing.plaintext_bits) - TAG_SLOT_BITS
    assert differing / compared == pytest.approx(0.5, abs=0.02)  # no better than a coin


def test_yet_the_sums_were_right(view):
    final = view.coordinator.export(view.signed.id).final
    assert unseal_final(view.signed, final, view.keyrings["a"])[1] == view.plain[-1].parts


def test_no_key_state_or_patient_value_is_in_what_it_saw(view):
    assert view.signed.spec in view.everything  # the search does find what is there
    key = view.key.paillier
    secrets = [view.key.root, view.key.root.hex().encode()]
    for number in (key.p.prime, key.q.prime, key.p.order, key.q.order):
        width = number.bit_length() // 8
        secrets += [number.to_bytes(width, order) for order in ("big", "little")]
    secrets += [part[-24:] for step in view.plain for part in step.parts.values() if len(part) > 40]
    ages = np.loadtxt(view.data["a"], delimiter=",", skiprows=1, usecols=0)
    secrets += [form for age in ages for form in (age.tobytes(), str(age)[:10].encode())]
    assert not [secret for secret in secrets if secret in view.everything]


def test_what_it_can_read_is_rounded_rates_of_the_whole_cohort(view):
    assert not any(m.upload.HasField("own_scores") for _, m in view.received)
    headers = [pb.StateHeader.FromString(m.result.state.header) for _, m in view.received]
    published = [item for h in headers for m in h.published for item in m.values.items()]
    assert {name for name, _ in published} == set(PUBLISHABLE)
    assert all(value == round(value, PUBLISHABLE[name]) for name, value in published)
