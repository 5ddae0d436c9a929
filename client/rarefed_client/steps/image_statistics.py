"""The one step before a network trains: the census, the pixels' scale and the first weights."""

import numpy as np

from rarefed_client.learning import priors
from rarefed_client.learning.local_training import get_weights
from rarefed_client.learning.networks import build_network
from rarefed_client.learning.pixels import PixelScale, pixel_moments
from rarefed_client.learning.split import derive_seed
from rarefed_client.steps import calibration, census, fedavg
from rarefed_client.steps.image_site import ImageSite
from rarefed_client.steps.state import MODEL, Progress, State, TrainedShares, write, write_tensors
from rarefed_client.steps.step import Kind, Next, Step, Sums, Values
from rarefed_common.encoding import Floats, Layout, Wide
from rarefed_common.errors import TrainingError


def _layout(state: State) -> Layout:
    return (
        *census.layout(state),
        Wide("pixels", 2 * state.job.images.channels, range_bits=40, fraction_bits=12),
        Wide("emphasis", state.classes, fraction_bits=20),
    )


def _count(state: State, site: ImageSite) -> Values:
    imbalance = state.job.imbalance
    aligned = imbalance.align_sites and not imbalance.iwds
    masses = site.rows_per_epoch(state.job.training.rounds)
    masses = site.class_counts(site.split.train).astype(np.float64) if aligned else masses
    return {
        **census.count(state, site),
        "pixels": pixel_moments(site.pixels, site.split.train),
        "emphasis": site.weight * masses / (masses.sum() or 1),
    }


def _begin(state: State, sums: Sums, sites: int) -> Next:
    job = state.job
    counted, published = census.take(state, sums, sites)
    if job.evaluation.target_recall and not calibration.can_tune(job, counted):
        raise TrainingError(
            "evaluation.target_recall needs validation images of both classes. "
            "Raise training.validation_share."
        )
    network = build_network(job.model, job.images, derive_seed(job.training.seed, "", "weights"))
    scale = PixelScale.from_moments(sums["pixels"], sum(counted.train))
    shares = TrainedShares(shares=_trained_shares(state, sums["emphasis"], counted.train).tolist())
    changed = {
        **write(counted, scale, shares, Progress()),
        **write_tensors(MODEL, get_weights(network)),
    }
    onward = fedavg.begin(State(job, {**state.parts, **changed}), changed)
    return Next(changed, onward.kind, onward.round, onward.cohort, published)


def _trained_shares(state: State, masses: Floats, pooled: list[int]) -> Floats:
    imbalance = state.job.imbalance
    if imbalance.balanced_softmax:
        return np.full(state.classes, 1 / state.classes)
    weighted = masses * priors.class_weights(np.ones(state.classes), pooled, imbalance)
    return np.asarray(np.maximum(weighted / weighted.sum(), 0.5 / sum(pooled)))


CENSUS = Step(Kind.CENSUS, (), _layout, _count, _begin)
