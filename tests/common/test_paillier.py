import dataclasses
import random

import gmpy2
import pytest
from gmpy2 import mpz
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_common.errors import IntegrityError, ProtocolError, RarefedError
from rarefed_common.federation_key import FederationKey, digest
from rarefed_common.noise_table import NoiseTable
from rarefed_common.paillier import Cipher, Product
from rarefed_common.paillier_keys import PrivateKey, generate_private_key


@pytest.fixture(scope="module")
def cipher(federation_key):
    return Cipher(federation_key.paillier)


def numbers(ciphertexts):
    return [
        int.from_bytes(ciphertexts[i : i + 768], "little") for i in range(0, len(ciphertexts), 768)
    ]


def test_the_default_key_has_the_promised_structure(federation_key):
    key = federation_key.paillier
    assert key.n.bit_length() == 3072
    assert key.p.order != key.q.order
    assert gmpy2.gcd(key.p.prime - 1, key.q.prime - 1) < 2**16
    for factor in (key.p, key.q):
        assert gmpy2.is_prime(factor.prime) and gmpy2.is_prime(factor.order)
        assert factor.order.bit_length() == 256
        assert (factor.prime - 1) % (2 * factor.order) == 0


@pytest.mark.parametrize("bits", [1024, 2032, 3071, 10**6])
def test_weak_or_odd_key_sizes_are_refused(bits):
    with pytest.raises(RarefedError, match=str(bits)):
        generate_private_key(bits)


@settings(max_examples=10)
@given(seed=st.integers(0, 2**32), sites=st.integers(1, 4))
def test_phe_opens_our_ciphertexts_and_their_product(federation_key, cipher, seed, sites):
    rng, n, phe_key = random.Random(seed), int(cipher.n), federation_key.paillier.to_phe()
    product, seeds, sums = Product(cipher.n, 3), [], [0, 0, 0]
    for _ in range(sites):
        plaintexts = [0, n - 1, rng.randrange(n)]
        seeds.append(rng.randbytes(32))
        upload = cipher.encrypt(
            [mpz(m) for m in plaintexts], cipher.noise([seeds[-1]], range(3))[0]
        )
        assert [phe_key.raw_decrypt(c) for c in numbers(upload)] == plaintexts
        product.multiply(upload)
        sums = [(total + m) % n for total, m in zip(sums, plaintexts, strict=True)]
    assert [phe_key.raw_decrypt(c) for c in numbers(product.to_bytes())] == sums
    assert cipher.open(product.to_bytes(), seeds) == (sums, True)


@pytest.mark.parametrize("expected_count", [1, 3, 10, 100, 9000])
def test_every_table_size_gives_the_true_powers(small_key, expected_count):
    key, rng = small_key.paillier, random.Random(expected_count)
    table = NoiseTable(key.p, key.q.prime)
    table.fit(expected_count)
    exponents = [mpz(e) for e in (0, -1, key.p.order, rng.getrandbits(384), rng.getrandbits(9))]
    powers = [
        t * (1 + s * key.n) % table.modulus for t, s in zip(*table.powers(exponents), strict=True)
    ]
    assert powers == [gmpy2.powmod(key.p.generator, e, table.modulus) for e in exponents]


def test_a_table_that_ran_out_of_memory_is_built_again(small_key, monkeypatch):
    def full(*_):
        raise MemoryError

    cipher, seeds = Cipher(small_key.paillier), [bytes(32)]
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(NoiseTable, "_row", full)
        cipher.fit_tables(2)
    assert cipher.noise(seeds, range(2)) == Cipher(small_key.paillier).noise(seeds, range(2))


def test_noise_never_repeats(small_key):
    noise = Cipher(small_key.paillier).noise([bytes(range(32))], range(600))[0]
    for prime in (small_key.paillier.p.prime, small_key.paillier.q.prime):
        assert len({t % prime for t, _ in noise} - {1}) == 600


@pytest.mark.parametrize("wrong_modulo", ["p", "q"])
def test_noise_must_cancel_modulo_both_primes(federation_key, cipher, wrong_modulo):
    seed, key = bytes(32), federation_key.paillier
    right = key.q.prime if wrong_modulo == "p" else key.p.prime
    first, second = numbers(cipher.encrypt([mpz(5), mpz(6)], cipher.noise([seed], range(2))[0]))
    altered = [first * (1 + right**2) % key.n**2, second]
    assert not cipher.open(b"".join(int(c).to_bytes(768, "little") for c in altered), [seed])[1]


def test_a_refused_upload_leaves_the_product_unchanged(cipher):
    product, good = (
        Product(cipher.n, 2),
        cipher.encrypt([mpz(1)] * 2, cipher.noise([bytes(32)], range(2))[0]),
    )
    product.multiply(good)
    for bad in (
        good[:768],
        good[:768] + bytes(768),
        good[:768] + (cipher.n**2).to_bytes(768, "little"),
    ):
        with pytest.raises(ProtocolError):
            product.multiply(bad)
    assert product.to_bytes() == good


def test_a_seal_opens_only_unaltered_and_in_its_context(federation_key, small_key):
    context = digest("purpose", "ab", "c")
    sealed = federation_key.seal(context, b"secret")
    assert federation_key.unseal(context, sealed) == b"secret"
    assert sealed != federation_key.seal(context, b"secret")
    flipped = [sealed[:i] + bytes([sealed[i] ^ 1]) + sealed[i + 1 :] for i in range(len(sealed))]
    for key, other_context, other in [
        (federation_key, digest("purpose", "a", "bc"), sealed),
        (small_key, context, sealed),
        *((federation_key, context, altered) for altered in [*flipped, b"", sealed[:-1]]),
    ]:
        with pytest.raises(IntegrityError):
            key.unseal(other_context, other)


def test_a_stored_key_comes_back_whole_or_is_refused(federation_key):
    stored = federation_key.to_bytes()
    assert FederationKey.from_bytes(stored) == federation_key
    with pytest.raises(RarefedError, match="format 9"):
        FederationKey.from_bytes(stored.replace(b'"format": 1', b'"format": 9'))
    with pytest.raises(RarefedError, match="damaged"):
        FederationKey.from_bytes(stored[:-40])
    key = federation_key.paillier
    with pytest.raises(RarefedError, match="damaged"):
        PrivateKey(dataclasses.replace(key.p, generator=mpz(1)), key.q)
    assert federation_key.root.hex() not in repr(federation_key)
