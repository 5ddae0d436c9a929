"""A job as commented TOML."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from rarefed_common.image_schema import ImageSchema
from rarefed_common.job import Job
from rarefed_common.schema import TableSchema

_WIDTH = 100
_WARNING = "# Read this draft before you share it: the coordinator and every site will see it."
_SHOWN = {
    "training": {
        "algorithm": "",
        "rounds": "At most this many.",
        "sites_per_round": "Every site, unless set.",
        "seed": "",
    },
    "imbalance": {
        "resampling": "",
        "ratio": "Minority rows per majority row after resampling.",
    },
}


def job_text(
    job: Job, schema: TableSchema, remarks: Mapping[str, str], left_out: Mapping[str, str]
) -> str:
    """`remarks` and `left_out` give a comment and a reason, by column."""
    lines = [
        _WARNING,
        "# Every column must be known at the time of prediction.",
        f"name = {_toml(job.name)}",
        *_labelling(schema),
        *_features(schema, remarks),
    ]
    if left_out:
        lines += ["", "# Left out. To use one all the same, draft again with --keep."]
        lines += [f"#   {_key(name)}: {reason}" for name, reason in left_out.items()]
    for section, comments in _SHOWN.items():
        lines += ["", f"[{section}]", *_settings(job, section, comments)]
    return "\n".join(lines) + "\n"


def image_job_text(job: Job, schema: ImageSchema) -> str:
    training = {key: text for key, text in _SHOWN["training"].items() if key != "algorithm"}
    lines = [
        _WARNING,
        f"name = {_toml(job.name)}",
        *("", "[data]", f"kind = {_toml(schema.kind)}", _classes(schema.classes)),
        "# Every site converts its images to this size.",
        *(f"height = {schema.height}", f"width = {schema.width}"),
        f"channels = {schema.channels}  # 1 is grey, 3 is colour",
        *("", "[model]", f"kind = {_toml(job.model.kind)}"),
        *("", "[training]", *_settings(job, "training", training)),
    ]
    return "\n".join(lines) + "\n"


def _classes(classes: tuple[str, ...]) -> str:
    outcome = "  # the second is the outcome of interest" if len(classes) == 2 else ""
    return f"classes = {_list(classes)}{outcome}"


def _labelling(schema: TableSchema) -> Iterator[str]:
    yield from ("", "[data]", f"label = {_toml(schema.label)}")
    yield _classes(schema.classes)
    for name, values in schema.label_values.items():
        yield f"label_values.{_key(name)} = {_list(values)}"
    if schema.other_labels:
        yield f"other_labels = {_toml(schema.other_labels)}  # the class of every other value"
    if schema.positive_when:
        yield f"positive_when = {_toml(schema.positive_when)}"


def _features(schema: TableSchema, remarks: Mapping[str, str]) -> Iterator[str]:
    def remark(name: str) -> str:
        return f"  # {remarks[name]}" if name in remarks else ""

    if schema.patient_id:
        yield f"patient_id = {_toml(schema.patient_id)}  # a patient's rows stay on one side"
    yield "# Quantities. If a column's numbers are codes, draft again with --categorical."
    yield "numeric = ["
    yield from (f"    {_toml(name)},{remark(name)}" for name in schema.numeric)
    yield from ("]", "", '# Rare levels are not listed. Any level that is not counts as "other".')
    yield "[data.categorical]"
    for name, levels in schema.categorical.items():
        yield f"{_key(name)} = {_list(levels)}{remark(name)}"


def _settings(job: Job, section_name: str, comments: Mapping[str, str]) -> Iterator[str]:
    section = getattr(job, section_name)
    for key, comment in comments.items():
        annotation = type(section).model_fields[key].annotation
        if choices := [choice for choice in get_args(annotation) if isinstance(choice, str)]:
            comment = f"One of {', '.join(choices)}."
        yield from textwrap.wrap(
            comment, _WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False
        )
        value = getattr(section, key)
        yield f"# {key} =" if value is None else f"{key} = {_toml(value)}"


def _list(texts: Iterable[str]) -> str:
    items = [_toml(text) for text in texts]
    if len(joined := ", ".join(items)) < _WIDTH - 30:
        return f"[{joined}]"
    lines = ["   "]
    for item in items:
        if len(lines[-1]) + len(item) + 2 > _WIDTH:
            lines.append("   ")
        lines[-1] += f" {item},"
    return "\n".join(["[", *lines, "]"])


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: str | float) -> str:
    """JSON's strings and numbers are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
