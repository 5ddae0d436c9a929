from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch

from rarefed_client.compute import OutOfMemory, explaining_memory
from rarefed_client.images import Images
from rarefed_client.program import SiteProgram
from rarefed_client.steps.state import MODEL, State
from rarefed_common.errors import DataError, TrainingError
from rarefed_lab.plain_sum import run_steps
from rarefed_proto.coordinator_pb2 import JobStatus
from tests.client.learning.federations import Run, programs_for
from tests.client.networks.image_federations import federate, flat_weights, images, job_with, sites
from tests.memory_federation import MemoryFederation, toy_job

SITES = sites()
OWN = "model.kind=custom", "model.factory=tests.client.networks.factories:"
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@cache
def usual():
    return federate(SITES)


def test_a_network_learns_through_the_bounded_sum():
    run = federate(SITES, "training.rounds=6")
    assert run.kinds[:4] == ["roll-call", "census", "train-and-bound", "update"]
    assert run.fitted.metrics["f1"] > 0.9 > 0.5 > run.history.curve[0]["f1"]
    confusion = np.array(run.fitted.confusion)
    macro = np.mean(2 * np.diag(confusion) / (confusion.sum(axis=0) + confusion.sum(axis=1)))
    assert run.fitted.metrics["f1"] == pytest.approx(macro)


@pytest.mark.parametrize(
    ("options", "bits"),
    [([], 16), ([OWN[0], OWN[1] + "large"], 12), (["training.update_bits=8"], 8)],
)
def test_only_a_large_network_sends_fewer_bits_unasked(options, bits):
    run = federate(SITES, "training.rounds=1", *options)
    (update,) = (step.plan for step in run.steps if step.plan.kind == "update")
    assert update.vector_bits // len(flat_weights(run)) == bits


def test_a_job_repeats_bit_for_bit():
    assert federate(SITES).parts == usual().parts


@pytest.mark.parametrize(
    "option",
    [
        "training.seed=1",
        "training.server_momentum=0",
        "training.clip_norm=0.1",
        "training.average_decay=0",
        "training.shift_pixels=0",
        "training.l2=10",
        "training.algorithm=fedprox",
        "imbalance.resampling=oversample",
        "imbalance.resampling=undersample",
        "imbalance.resampling=hybrid",
        "imbalance.class_weights=balanced",
        "imbalance.focal_gamma=2",
        "imbalance.balanced_softmax=true",
        "imbalance.iwds=true",
    ],
)
def test_each_option_changes_the_model(option):
    assert np.abs(flat_weights(federate(SITES, option)) - flat_weights(usual())).max() > 1e-4


def test_the_finished_model_is_the_running_average():
    run = federate(SITES, "training.rounds=4", "training.average_decay=0.15")
    models = [
        State(run.job, step.parts).tensors(MODEL)["0.weight"]
        for step in run.steps
        if step.plan.kind == "update"
    ]
    average = models[0]
    for decay, model in zip((0.1, 0.15, 0.15), models[1:], strict=True):
        average = decay * average + (1 - decay) * model
    assert run.fitted.model.weights["0.weight"] == pytest.approx(average, abs=1e-6)


def test_a_site_downloads_one_model_a_round_and_only_if_it_needs_it():
    four = SITES | {"site-3": images((9, 9, 9), seed=3)}
    options = "training.sites_per_round=3", "training.rounds=3"
    every, sparse = (federate(four, *options, f"evaluation.every={n}") for n in (1, 2))
    assert [s.plan.round for s in sparse.steps if s.plan.kind == "evaluate"] == [0, 2, 3]
    assert sparse.parts == every.parts
    for before, step in pairwise(every.steps):
        assert {name for name in step.plan.needs if len(before.parts[name]) > 2000} <= {MODEL}


def with_test_images(counts, seed):
    """`SITES`, and a site that holds all test images and nothing else."""
    training = {n: replace(own, held_out=np.zeros(len(own), bool)) for n, own in SITES.items()}
    return training | {"tester": images(counts, seed, held_out=True)}


@pytest.mark.parametrize("option", ["training.rounds=2", "training.patience=1"])
def test_held_out_images_are_the_test_set_and_change_nothing_in_the_model(option):
    runs = [federate(with_test_images(counts, 9), option) for counts in ((5, 30, 30), (40, 0, 1))]
    assert [run.fitted.test_rows for run in runs] == [[5, 30, 30], [40, 0, 1]]
    first, second = (run.fitted for run in runs)
    assert (flat_weights(runs[0]) == flat_weights(runs[1])).all()
    assert (first.model.calibration, first.mid) == (second.model.calibration, second.mid)


@pytest.mark.parametrize(
    "options",
    [
        "training.validation_share=0.3",
        "training.validation_share=0.3 imbalance.resampling=oversample",
        "training.validation_share=0",
        "training.validation_share=0 imbalance.balanced_softmax=true",
        "training.validation_share=0 imbalance.resampling=hybrid",
        "training.validation_share=0 imbalance.iwds=true",
    ],
)
def test_probabilities_are_those_of_the_training_prior(options):
    overlapping = sites((360, 40), noise=70)
    settings = "training.rounds=6", "training.local_epochs=1", "training.batch_size=128"
    run = federate(overlapping, *settings, "training.schedule=cosine", *options.split(), classes=2)
    risks = run.fitted.model.probabilities(images((1800, 200), seed=9, noise=70))[:, 1]
    assert risks.mean() == pytest.approx(0.1, abs=0.035)


def test_the_prior_moves_the_probabilities_and_no_prediction():
    fresh = images((50, 50, 50), seed=9)
    trained, equal = usual().fitted.model, federate(SITES, "evaluation.prior=equal").fitted.model
    by_bayes = trained.probabilities(fresh) / trained.prior
    assert equal.probabilities(fresh) == pytest.approx(by_bayes / by_bayes.sum(1, keepdims=True))
    decided = trained.decide(trained.probabilities(fresh))
    assert (decided == equal.probabilities(fresh).argmax(axis=1)).all()
    assert (decided != trained.probabilities(fresh).argmax(axis=1)).any()


@pytest.mark.parametrize("prior", ["training", "equal"])
def test_a_class_that_no_site_has_is_not_predicted(prior):
    fitted = federate(sites((60, 0, 24)), f"evaluation.prior={prior}").fitted
    probabilities = fitted.model.probabilities(images((50, 50, 50), seed=9))
    assert set(fitted.model.decide(probabilities)) == {0, 2}
    assert probabilities[:, 1].mean() < 0.1


def test_without_the_cure_the_model_is_scored_as_trained():
    plain = "training.validation_share=0", "evaluation.decision=likeliest"
    fitted = federate(SITES, *plain).fitted
    assert fitted.confusion == fitted.confusion_at_half
    assert fitted.model.calibration.slope == 1
    assert fitted.model.calibration.intercepts == pytest.approx([0, 0, 0], abs=1e-6)


def test_an_own_model_trains_and_repeats_despite_dropout():
    first, again = (federate(SITES, OWN[0], OWN[1] + "Unusual") for _ in range(2))
    assert first.parts == again.parts
    start, end = State(first.job, first.steps[1].parts).tensors(MODEL), first.fitted.model.weights
    moved = {name for name in start if np.abs(start[name] - end[name]).max() > 1e-6}
    assert moved == {"head.weight", "head.bias", "scale"}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_running_out_of_memory_is_a_clear_error_and_a_dropout(device, small_key):
    job = job_with(OWN[0], OWN[1] + "Greedy")
    with pytest.raises(OutOfMemory, match="ran out of memory") as caught:
        list(run_steps(job, programs_for(job, SITES, device)))
    federation = MemoryFederation(small_key, sites=4)
    federation.hosts["s3"].error = caught.value
    federation.submit(toy_job("training.rounds=1"))
    assert federation.run().state == JobStatus.FINISHED
    assert list(federation.steps[-1].sites) == ["s0", "s1", "s2"]


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"),
        RuntimeError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
    ],
)
def test_a_full_gpu_is_called_one(error):
    with pytest.raises(OutOfMemory, match=r"GPU.*--device cpu"), explaining_memory():
        raise error


def test_only_a_lack_of_memory_is_called_one():
    with pytest.raises(RuntimeError, match="shapes"), explaining_memory():
        torch.ones(2, 3) @ torch.ones(2, 3)


def test_unusable_images_and_labels_are_refused():
    good = SITES["site-0"]
    for bad in (
        Images(good.pixels),
        Images(good.pixels[:, :, 1:], good.labels),
        Images(good.pixels / 255, good.labels),
        Images(good.pixels, good.labels + 1),
    ):
        with pytest.raises(DataError):
            SiteProgram(job_with(), "site", bad)
    with pytest.raises(TrainingError, match="of one class"):
        federate(sites((20, 0, 0)))


@needs_gpu
@pytest.mark.parametrize("option", ["model.size=small", "model.size=fedavg", "imbalance.iwds=true"])
def test_a_gpu_trains_the_same_network(option):
    on_cpu = federate(SITES, option, "training.learning_rate=0.01")
    steps = list(run_steps(on_cpu.job, programs_for(on_cpu.job, SITES, device="cuda")))
    assert flat_weights(Run(on_cpu.job, SITES, steps)) == pytest.approx(
        flat_weights(on_cpu), abs=0.01
    )
