"""A table's steps before training, which find one preprocessing from the training rows."""

import numpy as np

from rarefed_client.learning import column_search
from rarefed_client.learning.column_search import MAGNITUDE_BINS, MIN_GROUP, SEARCH_BINS
from rarefed_client.learning.coordinates import choose_coordinates
from rarefed_client.learning.local_training import get_weights
from rarefed_client.learning.logistic import Logistic
from rarefed_client.learning.preprocessing import CategoricalColumn, Preprocessor, blocks
from rarefed_client.records import MISSING
from rarefed_client.steps import census, newton
from rarefed_client.steps.state import (
    MODEL,
    Progress,
    State,
    Survey,
    write,
    write_tensors,
)
from rarefed_client.steps.step import Kind, Next, Step, Sums, Values
from rarefed_client.steps.table_site import TableSite
from rarefed_common.encoding import Floats, Layout, Wide
from rarefed_common.errors import TrainingError

MAX_DESIGN_COLUMNS = 20_000


def _census_layout(state: State) -> Layout:
    numbers = len(state.job.table.numeric)
    return (
        *census.layout(state),
        Wide("repeat visits", 1),
        Wide("levels", sum(_level_codes(state))),
        Wide("magnitudes", numbers * MAGNITUDE_BINS),
        Wide("fractions", numbers),
    )


def _count(state: State, site: TableSite) -> Values:
    split, records = site.split, site.records
    levels: list[int] = []
    for codes, size in zip(records.categorical[split.train].T, _level_codes(state), strict=True):
        levels += np.bincount(codes[codes != MISSING], minlength=size).tolist()
    magnitudes, fractions = [], []
    columns = list(range(len(state.job.table.numeric)))
    for values in column_search.present_values(records.numeric, split.train, columns):
        magnitudes.append(column_search.magnitude_counts(values))
        fractions.append(np.count_nonzero(values % 1))
    patients = split.train if records.patients is None else np.unique(records.patients[split.train])
    return {
        **census.count(state, site),
        "repeat visits": len(split.train) - len(patients),
        "levels": levels,
        "magnitudes": magnitudes,
        "fractions": fractions,
    }


def _take_census(state: State, sums: Sums, sites: int) -> Next:
    counted, published = census.take(state, sums, sites, bool(sums["repeat visits"][0]))
    magnitudes = zip(sums["magnitudes"].reshape(-1, MAGNITUDE_BINS), sums["fractions"], strict=True)
    levels = np.split(sums["levels"], np.cumsum(_level_codes(state), dtype=int))
    survey = Survey(
        numeric=[column_search.begin_search(counts, not broken) for counts, broken in magnitudes],
        categorical=list(map(_choose_levels, state.job.table.categorical, levels)),
    )
    onward = _after_survey(state, survey)
    return Next({**write(counted), **onward.changed}, onward.kind, published=published)


def _level_codes(state: State) -> list[int]:
    return [len(levels) + 1 for levels in state.job.table.categorical.values()]


def _choose_levels(name: str, counts: Floats) -> CategoricalColumn:
    mode = int(counts.argmax())
    levels = {mode, *np.flatnonzero(counts >= MIN_GROUP).tolist()}
    return CategoricalColumn(name=name, levels=tuple(sorted(levels)), mode=mode)


CENSUS = Step(Kind.CENSUS, (), _census_layout, _count, _take_census)


def _open_columns(survey: Survey) -> list[int]:
    return [index for index, search in enumerate(survey.numeric) if not search.done]


def _medians_layout(state: State) -> Layout:
    columns = len(_open_columns(state.read(Survey)))
    return (
        Wide("bins", columns * SEARCH_BINS),
        Wide("moments", columns * 2, range_bits=32, fraction_bits=240),
    )


def _bin_values(state: State, site: TableSite) -> Values:
    survey = state.read(Survey)
    columns = _open_columns(survey)
    present = column_search.present_values(site.records.numeric, site.split.train, columns)
    searches = (survey.numeric[column] for column in columns)
    bins, moments = zip(*map(column_search.search_sums, searches, present), strict=True)
    return {"bins": bins, "moments": moments}


def _narrow_medians(state: State, sums: Sums, sites: int) -> Next:
    survey = state.read(Survey)
    numeric = list(survey.numeric)
    bins, moments = sums["bins"].reshape(-1, SEARCH_BINS), sums["moments"].reshape(-1, 2)
    for row, column in enumerate(_open_columns(survey)):
        numeric[column] = column_search.narrow(numeric[column], bins[row], moments[row])
    return _after_survey(state, Survey(numeric=numeric, categorical=survey.categorical))


def _after_survey(state: State, survey: Survey) -> Next:
    if _open_columns(survey):
        return Next(write(survey), Kind.MEDIANS)
    numeric = (
        column_search.finish_search(search, name, state.job.preprocessing.clip_z)
        for search, name in zip(survey.numeric, state.job.table.numeric, strict=True)
    )
    preprocessor = Preprocessor(numeric=tuple(numeric), categorical=tuple(survey.categorical))
    if preprocessor.width > MAX_DESIGN_COLUMNS:
        raise TrainingError(
            f"The columns and their levels come to more than {MAX_DESIGN_COLUMNS} inputs. "
            "List fewer levels in data.categorical."
        )
    # An empty part spares every later opener the download.
    return Next({**write(preprocessor), **write(Survey(numeric=[], categorical=[]))}, Kind.SPREAD)


MEDIANS = Step(Kind.MEDIANS, (Survey,), _medians_layout, _bin_values, _narrow_medians)


def _spread_layout(state: State) -> Layout:
    return Wide("rows", 1), Wide("moments", 2 * state.read(Preprocessor).width, fraction_bits=40)


def _sum_design(state: State, site: TableSite) -> Values:
    preprocessor, rows = state.read(Preprocessor), site.split.train
    moments = np.zeros((2, preprocessor.width))
    for block in blocks(len(rows), preprocessor.width):
        design = preprocessor.design(site.records, rows[block])
        moments += design.sum(axis=0), np.square(design).sum(axis=0)
    return {"rows": len(rows), "moments": moments}


def _fix_coordinates(state: State, sums: Sums, sites: int) -> Next:
    preprocessor, rows = state.read(Preprocessor), sums["rows"][0]
    mean, square = sums["moments"].reshape(2, -1) / rows
    variance = np.where(square - mean**2 > 1e-12, square - mean**2, 0)
    coordinates = choose_coordinates(preprocessor, mean, variance, state.l2 / rows)
    weights = get_weights(Logistic(preprocessor.width, state.classes))
    changed = {**write(coordinates, Progress()), **write_tensors(MODEL, weights)}
    if state.job.training.algorithm == "newton":
        newton.refuse_too_wide(weights)
        return Next(changed, Kind.NEWTON, round=1)
    return Next(changed, Kind.CURVATURE)


SPREAD = Step(Kind.SPREAD, (Preprocessor,), _spread_layout, _sum_design, _fix_coordinates)
