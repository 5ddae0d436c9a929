"""A loss, its gradient and its Hessian as fields of a sum."""

from rarefed_client.learning.newton import Derivatives, symmetric, upper_triangle
from rarefed_client.steps.step import Sums, Values
from rarefed_common.encoding import Layout, Wide


def matrix_field(name: str, size: int) -> Wide:
    return Wide(name, size * (size + 1) // 2, range_bits=44, fraction_bits=40)


def layout(size: int) -> Layout:
    return (
        Wide("rows", 1),
        Wide("loss", 1, range_bits=60, fraction_bits=40),
        Wide("gradient", size, range_bits=44, fraction_bits=40),
        matrix_field("hessian", size),
    )


def to_values(at: Derivatives, rows: int) -> Values:
    return {
        "rows": rows,
        "loss": at.loss,
        "gradient": at.gradient,
        "hessian": upper_triangle(at.hessian),
    }


def from_sums(sums: Sums) -> tuple[Derivatives, int]:
    hessian = symmetric(sums["hessian"], len(sums["gradient"]))
    return Derivatives(float(sums["loss"][0]), sums["gradient"], hessian), int(sums["rows"][0])
