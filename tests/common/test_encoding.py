import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefed_common.encoding import (
    Bounded,
    Wide,
    bounds_field,
    decode,
    encode,
    upper_bound,
    vector_bits,
)
from rarefed_common.errors import OutOfRange
from rarefed_common.limits import MAX_SITES


def add(layout, rows):
    total = sum(encode(layout, row) for row in rows)
    assert abs(total) < 1 << (vector_bits(layout) - 1)
    return decode(layout, total)


def bounded_sum(deltas, bits=16):
    bounds = add([bounds_field("b", 1)], [{"b": upper_bound(delta)} for delta in deltas])["b"]
    field = Bounded("d", deltas.shape[1], bounds[0], len(deltas), bits)
    return field, add([field], [{"d": delta} for delta in deltas])["d"]


@given(st.integers(0, 2**32), st.integers(3, 100), st.integers(1, 9), st.integers(0, 40))
def test_wide_fields_add_exactly(seed, sites, size, fraction_bits):
    rng = np.random.default_rng(seed)
    layout = [Wide("a", size, 4, fraction_bits), Wide("empty", 0), Wide("counts", 3)]
    units = rng.integers(1 - 2 ** (4 + fraction_bits), 2 ** (4 + fraction_bits), (sites, size))
    counts = rng.integers(0, 2**29, (sites, 3))
    rows = [
        {"a": a / 2**fraction_bits, "empty": [], "counts": c}
        for a, c in zip(units, counts, strict=True)
    ]
    total = add(layout, rows)
    assert np.array_equal(total["a"] * 2**fraction_bits, units.sum(0))
    assert np.array_equal(total["counts"], counts.sum(0))


@given(st.integers(1, 60), st.integers(0, 40), st.lists(st.floats(-1, 1), min_size=1, max_size=5))
def test_a_wide_slot_holds_the_exact_integer(range_bits, fraction_bits, shares):
    field = Wide("v", len(shares), range_bits, fraction_bits)
    units = [int(share * 2 ** (range_bits + fraction_bits - 1)) for share in shares]
    vector = encode([field], {"v": [unit / 2**fraction_bits for unit in units]})
    assert vector == sum(unit << (i * field.slot_bits) for i, unit in enumerate(units))


def test_the_largest_cohort_fits_at_the_edge_of_the_range():
    edge = 2**29 - 1
    total = add([Wide("v", 3)], [{"v": [edge, -edge, edge]}] * MAX_SITES)["v"]
    assert list(total) == [edge * MAX_SITES, -edge * MAX_SITES, edge * MAX_SITES]


@pytest.mark.parametrize("value", [2**29, -(2**29), 2**29 - 0.4, np.nan, np.inf, -1e308])
def test_a_value_past_the_range_is_refused_not_clipped(value):
    with pytest.raises(OutOfRange, match="'v'"):
        encode([Wide("v", 2)], {"v": [0, value]})


@given(st.integers(0, 2**32), st.integers(3, 100), st.integers(1, 33), st.floats(-9, 9))
def test_bounded_fields_err_by_rounding_only(seed, sites, size, magnitude):
    rng = np.random.default_rng(seed)
    deltas = rng.normal(size=(sites, size)) * 10**magnitude * rng.lognormal(size=(sites, 1))
    field, total = bounded_sum(deltas)
    assert np.abs(total - deltas.sum(0)).max() <= field.resolution * sites / 2 * (1 + 1e-9)


@pytest.mark.parametrize("sites", [3, 10, 11, 64, 65, 100, MAX_SITES])
def test_no_slot_overflows_when_every_site_is_at_its_bound(sites):
    # A slot that overflowed would pass the tag, so the scale alone must rule it out.
    for seed in range(8):
        deltas = np.random.default_rng(seed).uniform(0.1, 1, (sites, 1)) * [1, -1, 1, 0]
        field, total = bounded_sum(deltas)
        assert np.abs(total - deltas.sum(0)).max() <= field.resolution * sites / 2


@pytest.mark.parametrize("bits", [8, 12])
@pytest.mark.parametrize("sites", [3, 10, 11, 64, 65, 300])
def test_no_narrow_slot_overflows_when_every_site_rounds_up_at_its_bound(sites, bits):
    deltas = np.random.default_rng(0).uniform(0.1, 1, (sites, 1)) * np.tile([1, -1], 500)
    field, total = bounded_sum(deltas, bits)
    assert np.abs(total - deltas.sum(0)).max() < field.resolution * sites
    assert np.ceil(deltas[:, 0] / field.resolution).sum() < 1 << (field.slot_bits - 1)


@pytest.mark.parametrize("bits", [8, 12])
def test_narrow_slots_keep_values_far_below_one_unit_on_average(bits):
    field = Bounded("d", 100_000, 1.0, 10, bits)
    values = np.full(field.size, field.resolution / 10)
    once = encode([field], {"d": values})
    assert decode([field], once)["d"].mean() == pytest.approx(values[0], rel=0.03)
    assert encode([field], {"d": values}) == once
    assert vector_bits([field]) == bits * field.size


@pytest.mark.parametrize("bits", [8, 12, 16])
def test_bounds_can_be_zero(bits):
    assert not bounded_sum(np.zeros((3, 5)), bits)[1].any()


@pytest.mark.parametrize("value", [1.0001, -1.0001, np.nan])
def test_a_value_past_the_bound_is_refused(value):
    with pytest.raises(OutOfRange):
        encode([Bounded("d", 2, 1.0, 3)], {"d": [0.5, value]})


@pytest.mark.parametrize("bits", [12, 16])
def test_a_long_odd_tensor_keeps_every_value_in_its_place(bits):
    deltas = np.random.default_rng(0).normal(size=(3, 20_001))
    field, total = bounded_sum(deltas, bits)
    assert np.abs(total - deltas.sum(0)).max() < field.resolution * 3


def test_larger_cohorts_get_slots_wide_enough_to_keep_the_error_down():
    def error(sites):
        deltas = np.random.default_rng(0).normal(size=(sites, 2000))
        return np.std(bounded_sum(deltas)[1] - deltas.sum(0)) / np.std(deltas.sum(0))

    assert error(10) < 1e-3
    assert max(error(64), error(100)) < error(10)
