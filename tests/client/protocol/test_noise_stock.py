import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_client.protocol import noise_stock
from rarefed_client.protocol.noise_stock import NoiseStock
from rarefed_common.federation_key import FederationKey
from rarefed_common.paillier import Cipher


@pytest.fixture(scope="module")
def cipher():
    return Cipher(FederationKey.generate(bits=2048).paillier)


@settings(max_examples=25)
@given(calls=st.lists(st.sampled_from([1, 2, 5, 9, None, None]), max_size=25))
def test_in_any_order_of_calls_each_lot_is_new_and_follows_from_its_seed(cipher, calls):
    stock, seeds, residues = NoiseStock(cipher), [], []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(noise_stock, "_BATCH", 8)
        patch.setattr(noise_stock, "_SLICE", 4)
        for count in calls:
            if count is None:
                stock.work_ahead()
                continue
            lot = stock.take(count)
            assert [lot.noise] == cipher.noise([lot.seed], range(count))
            seeds.append(lot.seed)
            residues += lot.noise
    assert (len(set(seeds)), len(set(residues))) == (len(seeds), len(residues))


def test_a_coordinator_that_varies_the_size_cannot_grow_the_stock(cipher):
    stock = NoiseStock(cipher)
    for count in sorted(2 * [*range(10, 20)]):
        stock.take(count)
        stock.work_ahead()
    assert set(stock._lots) == {17, 18, 19}


def test_only_a_size_that_recurs_is_made_ahead_and_then_costs_nothing(cipher, monkeypatch):
    monkeypatch.setattr(noise_stock, "_SLICE", 100)
    stock = NoiseStock(cipher)
    stock.take(300)
    assert not stock.work_ahead()
    stock.take(300)
    assert [stock.work_ahead() for _ in range(4)] == [True, True, True, False]
    monkeypatch.setattr(cipher, "noise", None)
    assert len(stock.take(300).noise) == 300
