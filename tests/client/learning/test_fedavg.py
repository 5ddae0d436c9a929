from itertools import pairwise

import numpy as np
import pytest
import torch
from gmpy2 import mpz

from rarefed_client.learning.local_training import (
    Descent,
    TrainingSet,
    descend,
    row_losses,
)
from rarefed_client.learning.logistic import Logistic
from rarefed_client.program import SiteProgram
from rarefed_client.steps import fedavg
from rarefed_client.steps.state import State
from rarefed_common.errors import OutOfRange, TrainingError
from rarefed_common.steps import Cohort
from rarefed_lab.plain_sum import run_steps
from tests.client.learning.federations import (
    Run,
    federate,
    hospital,
    hospitals,
    job_with,
    programs_for,
    take,
)

SITES = hospitals(rows=200)
SHORT = "training.rounds=3"


def weights(parts):
    model = State(job_with(), parts).tensors("model")
    return np.append(model["weight"], model["bias"])


def first(run, kind):
    """The plan of the first such step, and the state that it starts from."""
    return next((b.plan, a.parts) for a, b in pairwise(run.steps) if b.plan.kind == kind)


def test_defaults_reach_the_exact_fit_and_a_convergence_round():
    averaged, exact = federate(hospitals()), federate(hospitals(), "training.algorithm=newton")
    assert weights(averaged.parts) == pytest.approx(weights(exact.parts), abs=0.03)
    assert averaged.history.flcr < 25
    assert averaged.history.cei > 0


@pytest.mark.parametrize(
    ("base", "option"),
    [
        ([], "training.algorithm=fedprox"),
        (["training.algorithm=fedprox"], "training.proximal_mu=2"),
        ([], "training.seed=1"),
        ([], "training.sites_per_round=3"),
        ([], "training.weighting=equal"),
        ([], "training.l2=20"),
        ([], "training.local_epochs=3"),
        (["training.schedule=constant"], "training.batch_size=32"),
        ([], "training.learning_rate=0.1"),
        ([], "training.server_learning_rate=0.5"),
        ([], "training.server_momentum=0"),
        ([], "training.schedule=cosine"),
        ([], "training.patience=5"),
        (["training.patience=5"], "training.validation_share=0.4"),
        ([], "preprocessing.clip_z=1.5"),
        ([], "evaluation.test_share=0.4"),
        ([], "imbalance.class_weights=balanced"),
        ([], "imbalance.focal_gamma=2"),
        (["imbalance.focal_gamma=2"], "imbalance.focal_gamma=0.5"),
        ([], "imbalance.resampling=smote"),
        (["imbalance.resampling=smote"], "imbalance.ratio=0.5"),
        (["imbalance.resampling=smote"], "imbalance.align_sites=false"),
        (["imbalance.resampling=undersample"], "imbalance.undersample_draws=1"),
        (["imbalance.resampling=nearmiss"], "imbalance.undersample_draws=1"),
        (["training.algorithm=newton"], "training.weighting=equal"),
        (["training.algorithm=newton"], "imbalance.class_weights=balanced"),
        (["training.algorithm=newton"], "imbalance.resampling=smote"),
    ],
)
def test_each_option_changes_the_model(base, option):
    without, changed = federate(SITES, SHORT, *base), federate(SITES, SHORT, *base, option)
    assert np.abs(weights(changed.parts) - weights(without.parts)).max() > 1e-3


@pytest.mark.parametrize("weighting", ["rows", "equal"])
def test_sites_are_weighted_by_real_rows_whatever_resampling_made(weighting):
    options = ["imbalance.resampling=oversample", "training.server_momentum=0"]
    run = federate(SITES, "training.rounds=1", f"training.weighting={weighting}", *options)
    plan, parts = first(run, "train")
    step = next(step for step in run.steps if step.plan == plan)
    opener = programs_for(run.job, SITES)["site-0"]
    own = [opener.apply(plan, parts, c.vector, 1).changed for c in step.contributions.values()]
    shares = [len(records) for records in SITES.values()] if weighting == "rows" else None
    expected = np.average([weights(changed) for changed in own], axis=0, weights=shares)
    assert weights(step.parts) == pytest.approx(expected, abs=1e-6)


def training_set(classes=2):
    random = torch.Generator().manual_seed(0)
    labels = torch.arange(64) % classes
    inputs = torch.randn(64, 3, generator=random) + labels[:, None]
    return TrainingSet(inputs, labels, torch.linspace(0.5, 2, classes))


@pytest.mark.parametrize("classes", [2, 3])
def test_local_descent_is_sgd_on_the_penalised_proximal_loss(classes):
    rows, ours, reference = training_set(classes), Logistic(3, classes), Logistic(3, classes)
    descend(ours, rows, Descent(4, None, 0.3, {"weight": torch.tensor(0.2)}, 0.5, 0), seed=0)
    for _ in range(4):
        logits = torch.nn.functional.pad(reference(rows.inputs), (int(classes == 2), 0))
        loss = torch.nn.functional.cross_entropy(
            logits, rows.labels, rows.class_weights, reduction="sum"
        )
        proximal = sum(parameter.square().sum() for parameter in reference.parameters())
        (loss / 64 + 0.1 * reference.weight.square().sum() + 0.25 * proximal).backward()
        for parameter in reference.parameters():
            parameter.data -= 0.3 * parameter.grad
            parameter.grad = None
    assert torch.allclose(ours.weight, reference.weight, atol=1e-6)
    assert torch.allclose(ours.bias, reference.bias, atol=1e-6)


def test_focal_loss_discounts_easy_rows_and_stays_finite():
    odds = torch.tensor([[0.0], [np.log(9)], [200]], dtype=torch.float32, requires_grad=True)
    losses = row_losses(odds, torch.ones(3, dtype=torch.int64), None, focal_gamma=0.5)
    assert losses.tolist() == pytest.approx([0.5**0.5 * np.log(2), 0.1**0.5 * np.log(10 / 9), 0])
    assert torch.autograd.grad(losses.sum(), odds)[0].isfinite().all()


def test_one_sum_a_round_when_every_site_trains():
    steps = [(s.plan.kind, s.plan.round) for s in federate(SITES, SHORT).steps if s.plan.round]
    assert steps == [("train", 1), ("train", 2), ("train", 3), ("evaluate", 3)]


def test_sampled_rounds_are_evaluated_over_all_sites():
    run = federate(SITES, "training.rounds=2", "training.sites_per_round=3")
    steps = [(s.plan.kind, s.plan.round, len(s.cohort)) for s in run.steps if s.plan.round]
    assert steps == [("train", 1, 3), ("evaluate", 1, 4), ("train", 2, 3), ("evaluate", 2, 4)]
    assert list(run.history.curve) == [0, 1, 2]


@pytest.mark.parametrize("cohort", [[], ["training.sites_per_round=3"]])
def test_early_stopping_keeps_the_best_model(cohort):
    run = federate(SITES, "training.patience=3", "training.schedule=constant", *cohort)
    fitted = run.fitted
    trained = {step.plan.round: step.parts for step in run.steps if step.plan.kind == "train"}
    assert fitted.best_round + 3 <= fitted.rounds <= fitted.best_round + 4 < 50
    assert run.parts["model"] == trained[fitted.best_round]["model"]
    assert run.parts["model"] != trained[fitted.rounds]["model"]
    assert max(run.history.curve) == fitted.rounds


@pytest.mark.parametrize(
    "options",
    [
        ["training.learning_rate=1e6"],
        ["training.learning_rate=1000"],
        ["training.server_learning_rate=1000"],
        ["training.server_learning_rate=1000", "training.rounds=1"],
    ],
)
def test_divergence_ends_the_job_with_advice(options):
    with pytest.raises(TrainingError, match=r"(?i)diverged. lower"):
        federate(SITES, *options)


def test_a_nan_update_never_leaves_the_site():
    run = federate(SITES, SHORT)
    plan, parts = first(run, "train")
    job = job_with("training.learning_rate=1e6", "training.local_epochs=30")
    with pytest.raises(OutOfRange):
        programs_for(job, SITES)["site-0"].contribute(plan, parts)


def test_a_zero_total_weight_never_becomes_the_model():
    run = federate(SITES, SHORT)
    with pytest.raises(TrainingError, match="No site in this round had a training row"):
        programs_for(run.job, SITES)["site-0"].apply(*first(run, "train"), mpz(0), 3)


@pytest.mark.parametrize("method", ["oversample", "smote", "undersample", "hybrid"])
def test_sites_with_next_to_no_cases_train(method):
    pool = hospital(3000, seed=9)
    others, cases = np.flatnonzero(pool.labels == 0), np.flatnonzero(pool.labels == 1)
    sites = {f"{n}": take(pool, [*others[60 * n :][:60], *cases[n:][:n]]) for n in (0, 1, 2, 5, 6)}
    sites |= {"only cases": take(pool, cases[-30:]), "one row": take(pool, others[-1:]), **SITES}
    run = federate(sites, f"imbalance.resampling={method}", "training.rounds=10")
    assert all(len(step.contributions) == len(sites) for step in run.steps)
    assert run.fitted.metrics["auc"] > 0.68


def test_aligned_resampling_keeps_the_differences_between_sites():
    sites = {f"{sickness}": hospital(1500, sickness + 3, sickness) for sickness in (-3, 0, 3)}

    def age_effect(*options):
        """Before calibration, which would hide a common shrinkage."""
        return weights(federate(sites, "training.rounds=20", *options).parts)[0]

    true, resampled = age_effect(), "imbalance.resampling=oversample"
    assert age_effect(resampled) == pytest.approx(true, rel=0.1)
    assert age_effect(resampled, "imbalance.align_sites=false") < 0.7 * true


class TestLargeModels:
    @pytest.fixture(autouse=True)
    def wide(self, monkeypatch):
        """The same job in wide slots. After it, every model counts as large."""
        run = federate(SITES, SHORT)
        monkeypatch.setattr(fedavg, "MAX_WIDE_PARAMETERS", 0)
        return run

    def test_narrow_slots_give_nearly_the_same_model_and_curve(self, wide):
        run = federate(SITES, SHORT)
        steps = [(s.plan.kind, s.plan.cohort) for s in run.steps if s.plan.round == 2]
        assert steps == [("train-and-bound", Cohort.ALL), ("update", Cohort.SAME)]
        assert weights(run.parts) == pytest.approx(weights(wide.parts), abs=1e-3)
        assert list(run.history.curve) == [0, 1, 2, 3]
        assert first(run, "update")[0].vector_bits == 40 + 16 * len(weights(run.parts))

    def test_only_the_sampled_sites_send_their_update(self):
        run = federate(SITES, SHORT, "training.sites_per_round=3")
        pairs = [(a.cohort, b.cohort) for a, b in pairwise(run.steps) if b.plan.kind == "update"]
        assert [len(bounded) for bounded, sent in pairs if bounded == sent] == [3, 3, 3]

    def test_a_restarted_site_still_has_the_update_that_it_bounded(self, tmp_path):
        run = federate(SITES, SHORT)

        def restarted():
            return SiteProgram(run.job, "site-0", SITES["site-0"], device="cpu", workdir=tmp_path)

        with pytest.raises(OutOfRange, match="no longer has the update"):
            restarted().contribute(*first(run, "update"))
        restarted().contribute(*first(run, "train-and-bound"))
        sent = run.steps[run.kinds.index("update")].contributions["site-0"]
        assert restarted().contribute(*first(run, "update")) == sent
        last = [(b.plan, a.parts) for a, b in pairwise(run.steps) if b.plan.kind == "update"][-1]
        with pytest.raises(OutOfRange):
            restarted().contribute(*last)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize(
    "option", ["training.batch_size=64", "training.patience=5", "training.algorithm=newton"]
)
def test_a_gpu_trains_the_same_model(option):
    on_cpu = federate(SITES, SHORT, option)
    steps = list(run_steps(on_cpu.job, programs_for(on_cpu.job, SITES, device="cuda")))
    on_gpu = Run(on_cpu.job, SITES, steps)
    assert weights(on_gpu.parts) == pytest.approx(weights(on_cpu.parts), abs=1e-3)
