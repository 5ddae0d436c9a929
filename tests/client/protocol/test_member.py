"""One secure sum among members, with the test as the coordinator."""

import random

import gmpy2
import pytest
from gmpy2 import mpz
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rarefed_client.protocol import shamir
from rarefed_client.protocol.member import Member, SumFailed
from rarefed_client.protocol.noise_stock import NoiseStock
from rarefed_common.errors import IntegrityError, ProtocolError
from rarefed_common.paillier import Cipher, Product, _exponents
from rarefed_common.sum_rules import SHARE_BYTES, TAG_SLOT_BITS, Packing, threshold
from rarefed_proto import sum_pb2 as pb

BITS = 5000


@pytest.fixture(scope="module")
def keys(federation_key):
    return federation_key, Cipher(federation_key.paillier)


class Sum:
    def __init__(self, keys, sites=5, bits=BITS, state=b"state"):
        self.key, self.cipher = keys
        self.names = [f"s{i:03}" for i in range(sites)]
        self.members = {
            name: Member(name, self.key, NoiseStock(self.cipher), state, bits)
            for name in self.names
        }
        self.roster = [member.advertise(3) for member in self.members.values()]
        self.packing = Packing(bits, 3072, sites)

    def share(self, sharers):
        shares = {name: self.members[name].share(self.roster).by_peer for name in sharers}
        for name in sharers:
            self.members[name].accept_shares({p: shares[p][name] for p in sharers if p != name})

    def upload(self, vectors):
        self.uploads = {name: self.members[name].upload(mpz(v)) for name, v in vectors.items()}

    def request(self, releasers):
        survivors = sorted(self.uploads)
        return pb.Open(
            product=self.multiply(upload.ciphertexts for upload in self.uploads.values()),
            noise_seeds={name: upload.noise_seed for name, upload in self.uploads.items()},
            releases={name: self.members[name].release(survivors).sealed for name in releasers},
        )

    def multiply(self, uploads):
        product = Product(self.cipher.n, self.packing.count)
        for upload in uploads:
            product.multiply(upload)
        return product.to_bytes()

    def times(self, product, *factors):
        """The product with its first ciphertexts multiplied by these factors."""
        padded = [*factors, *[1] * (self.packing.count - len(factors))]
        return self.multiply([product, b"".join(int(f).to_bytes(768, "little") for f in padded)])


@pytest.fixture
def ready(keys):
    """A sum of 1 + 2 + 3 + 4 that is ready to be opened; the fifth site left before uploading."""
    one = Sum(keys)
    one.share(one.names)
    one.upload({name: i + 1 for i, name in enumerate(one.names[:4])})
    one.open_request = one.request(one.names[:3])
    one.opener = one.members[one.names[0]]
    assert one.opener.open(one.open_request) == 10
    return one


@settings(max_examples=25)
@given(seed=st.integers(0, 2**32), sites=st.integers(3, 100), loss=st.floats(0, 1))
@example(seed=0, sites=3, loss=1)
@example(seed=1, sites=100, loss=1)
@example(seed=2, sites=100, loss=0)
def test_any_sum_equals_the_plain_sum_under_any_tolerated_dropout(keys, seed, sites, loss):
    rng = random.Random(seed)
    bits = rng.randint(40, 7000)
    one = Sum(keys, sites, bits)
    needed = threshold(one.roster)
    survivors = rng.sample(one.names, sites - round(loss * (sites - needed)))
    one.share([name for name in one.names if name in survivors or rng.random() < 0.5])
    limit = (2 ** (bits - 1) - 1) // sites
    extreme = rng.choice([limit, -limit, None])
    vectors = {name: extreme or rng.randint(-limit, limit) for name in survivors}
    one.upload(vectors)
    releasers = rng.sample(survivors, needed)
    request = one.request(releasers)
    assert one.members[releasers[0]].open(request) == sum(vectors.values())


def is_noise(one, upload, known_masks):
    """Whether the upload, decrypted and without these masks, is random and not a small number."""
    first = one.key.paillier.to_phe().raw_decrypt(
        int.from_bytes(upload.ciphertexts[:768], "little")
    )
    rest = gmpy2.f_mod_2exp(first - known_masks, one.packing.plaintext_bits)
    return 1300 < (rest >> TAG_SLOT_BITS).bit_count() < 1630


def pair_masks(member, site, peers):
    return sum(member._pair_mask(site, member._mask_key, peer) for peer in peers if peer != site)


def test_the_key_and_every_release_do_not_unmask_a_survivors_upload(ready):
    member, upload = ready.members["s001"], ready.uploads["s001"]
    released = member._mask(member._self_seed) + pair_masks(member, "s001", ["s004"])
    assert is_noise(ready, upload, released)
    assert not is_noise(ready, upload, released + pair_masks(member, "s001", ready.names[:4]))


def test_the_key_and_every_release_do_not_unmask_a_late_upload(ready):
    member = ready.members["s004"]
    upload, released = member.upload(mpz(5)), pair_masks(member, "s004", ready.names)
    assert is_noise(ready, upload, released)
    assert not is_noise(ready, upload, released + member._mask(member._self_seed))


def test_no_secret_of_a_sum_is_ever_the_same_twice(keys):
    sums = [Sum(keys), Sum(keys)]
    for one in sums:
        one.share(one.names)
    members = [member for one in sums for member in one.members.values()]
    found = {m._self_seed for m in members} | {m.prepare_noise().seed for m in members}
    found |= {key.private_bytes_raw() for m in members for key in (m._mask_key, m._share_key)}
    assert len(found) == 4 * len(members)


def shift(one, amount):
    return (1 + amount * one.cipher.n) % one.cipher.n**2


ALTERATIONS = {
    "adds to the vector": lambda s, p: s.times(p, shift(s, 1 << TAG_SLOT_BITS)),
    "adds to the tag": lambda s, p: s.times(p, shift(s, 1)),
    "adds the same to the vector and the tag": lambda s, p: s.times(
        p, shift(s, (7 << TAG_SLOT_BITS) + 7)
    ),
    "leaves the range": lambda s, p: s.times(p, 1, shift(s, 1 << 3070)),
    "adds noise that standard decryption ignores": lambda s, p: s.times(
        p, gmpy2.powmod(2, s.cipher.n, s.cipher.n**2)
    ),
    "negates a ciphertext": lambda s, p: s.times(p, s.cipher.n**2 - 1),
    "doubles an upload": lambda s, p: s.multiply([p, s.uploads["s001"].ciphertexts]),
    "leaves an upload out": lambda s, p: s.multiply(s.uploads[n].ciphertexts for n in s.names[:3]),
    "swaps ciphertexts": lambda s, p: p[768:] + p[:768],
    "cuts it short": lambda s, p: p[:768],
    "sends zeros": lambda s, p: bytes(len(p)),
}


@pytest.mark.parametrize("alter", ALTERATIONS.values(), ids=ALTERATIONS)
def test_any_altered_product_gives_the_same_error(ready, alter):
    ready.open_request.product = alter(ready, ready.open_request.product)
    with pytest.raises(SumFailed) as failure:
        ready.opener.open(ready.open_request)
    assert str(failure.value) == str(SumFailed())


def test_wrong_noise_fails_even_where_the_plaintext_comes_out_right(ready):
    # Multiplying by 1 + k modulo p² leaves the plaintext alone only for some k and p. An opener
    # that passed those would answer questions about p.
    p, q = ready.key.paillier.p.prime, ready.key.paillier.q.prime
    seeds = [
        ready.key.unseal(ready.members[name]._seed_context(name), upload.noise_seed)
        for name, upload in ready.uploads.items()
    ]
    product = ready.open_request.product
    plaintexts, _ = ready.cipher.open(product, seeds)
    exponents = zip(*(_exponents(seed, 1) for seed in seeds), strict=True)
    ((undo, *_),) = ready.cipher._powers([-sum(both) for both in exponents])
    cancelled = int.from_bytes(product[:768], "little") * undo
    factor = (1 + q**2 * gmpy2.invert(q**2 * cancelled, p**2)) % (p * q) ** 2  # adds 1 modulo p²
    ready.open_request.product = ready.times(product, factor)
    assert ready.cipher.open(ready.open_request.product, seeds) == (plaintexts, False)
    with pytest.raises(SumFailed):
        ready.opener.open(ready.open_request)


def test_a_whole_sum_from_another_attempt_is_refused(keys, ready):
    again = Sum(keys)
    again.share(again.names)
    again.upload(dict.fromkeys(again.names[:4], 1))
    with pytest.raises(SumFailed):
        ready.opener.open(again.request(again.names[:3]))


def test_opening_needs_the_threshold_of_releases_with_identical_lists(ready):
    del ready.open_request.releases["s002"]
    with pytest.raises(SumFailed):
        ready.opener.open(ready.open_request)
    ready.open_request.releases["s003"] = ready.members["s003"].release(ready.names).sealed
    with pytest.raises(SumFailed):
        ready.opener.open(ready.open_request)


def test_a_release_has_one_share_for_each_peer_and_one_list_is_answered(ready):
    member = ready.opener
    shares = ready.key.unseal(member._release_context("s000"), ready.open_request.releases["s000"])
    survivors = [member._held[name][:SHARE_BYTES] for name in ready.names[:4]]
    assert shares == b"".join([*survivors, member._held["s004"][SHARE_BYTES:]])
    with pytest.raises(IntegrityError, match="two different lists"):
        member.release(ready.names[:3])


def test_a_shrunken_cohort_is_refused_in_every_phase(keys):
    one = Sum(keys, sites=7)
    with pytest.raises(IntegrityError, match="2 sites, and this sum needs 3"):
        one.members["s000"].share(one.roster[:2])
    with pytest.raises(IntegrityError, match="3 sites, and this sum needs 4"):
        one.share(one.names[:3])
    one = Sum(keys, sites=7)
    one.share(one.names)
    with pytest.raises(IntegrityError, match="3 sites, and this sum needs 4"):
        one.members["s000"].release(one.names[:3])
    with pytest.raises(ProtocolError):
        one.members["s000"].release(["s000", "s001", "s001", "s002"])


def test_the_strictest_member_sets_the_threshold(keys):
    one = Sum(keys)
    one.roster[4] = one.members["s004"].advertise(5)
    with pytest.raises(IntegrityError, match="needs 5"):
        one.share(one.names[:4])


def test_a_roster_must_be_genuine_and_hold_the_sites_own_keys(keys):
    one, earlier, elsewhere = Sum(keys), Sum(keys), Sum(keys, state=b"another model")
    lowered = pb.Advert.FromString(one.roster[4].SerializeToString())
    lowered.min_cohort = 1
    for roster in (
        [earlier.roster[0], *one.roster[1:]],
        [*one.roster[:4], elsewhere.roster[4]],
        [*one.roster[:4], lowered],
        [*one.roster, one.roster[4]],
    ):
        with pytest.raises((IntegrityError, ProtocolError)):
            one.members["s000"].share(roster)


def test_shares_cannot_be_reflected_to_their_sender(keys):
    one = Sum(keys)
    with pytest.raises(IntegrityError, match="altered or forged"):
        one.members["s000"].accept_shares(one.members["s000"].share(one.roster).by_peer)


@given(st.binary(min_size=32, max_size=32), st.integers(3, 12), st.randoms(use_true_random=False))
def test_shamir_needs_exactly_the_threshold(secret, needed, rng):
    assert gmpy2.is_prime(shamir._PRIME)
    shares, holders = shamir.share(secret, needed, 20), rng.sample(range(20), needed)
    assert shamir.Combiner(holders).recover([shares[i] for i in holders]) == secret
    assert shamir.Combiner(holders[1:]).recover([shares[i] for i in holders[1:]]) != secret
