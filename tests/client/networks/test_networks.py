import re
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from rarefed_client.learning.image_sampling import draw_epoch, rows_per_epoch
from rarefed_client.learning.local_training import (
    Descent,
    TrainingSet,
    descend,
    get_weights,
    set_weights,
)
from rarefed_client.learning.networks import build_network
from rarefed_client.learning.pixels import PixelScale, pixel_moments
from rarefed_client.policy import Policy
from rarefed_common.errors import PolicyError, RarefedError
from rarefed_common.image_schema import ImageSchema
from rarefed_common.job import IMAGE_DEFAULTS, Imbalance, Job, Model, load_job, make_job
from tests.client.learning import federations
from tests.client.networks.image_federations import job_with, schema

ROOT = Path(__file__).parents[3]
MNIST = load_job(ROOT / "examples" / "mnist.toml").images


def custom(function):
    return Model(kind="custom", factory=f"tests.client.networks.factories:{function}")


@pytest.mark.parametrize(("size", "count"), [("small", 38_538), ("fedavg", 1_663_370)])
def test_the_networks_have_two_convolutions_and_two_dense_layers(size, count):
    network = build_network(Model(kind="cnn", size=size), MNIST, seed=0)
    assert sum(parameter.numel() for parameter in network.parameters()) == count
    trained = [type(layer) for layer in network if list(layer.parameters())]
    assert trained == [nn.Conv2d, nn.Conv2d, nn.Linear, nn.Linear]


@pytest.mark.parametrize("size", ["small", "fedavg"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 50), (1, 19, 20), (3, 20, 21), (16, 130, 97)])
def test_any_image_size_and_channel_count_fits(size, shape):
    images = ImageSchema(classes=("a", "b"), channels=shape[0], height=shape[1], width=shape[2])
    network = build_network(Model(kind="cnn", size=size), images, seed=0)
    assert network(torch.zeros(3, *shape)).shape == (3, 2)
    assert sum(parameter.numel() for parameter in network.parameters()) < 2_200_000


def test_initial_weights_follow_the_seed_and_leave_the_callers_generator_alone():
    before = torch.get_rng_state()
    first, again, other = (
        get_weights(build_network(Model(kind="cnn"), MNIST, seed))["0.weight"] for seed in (1, 1, 2)
    )
    assert (first == again).all() and (first != other).all()
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        ("batch_norm", "buffer, '0.running_mean'"),
        ("one_output", "10 logits for each image"),
        ("not_a_module", "no torch.nn.Module"),
        ("no_arguments", "called with (shape, classes)"),
        ("absent", "has no attribute 'absent'"),
    ],
)
def test_an_unusable_factory_is_refused_with_the_cause(function, message):
    with pytest.raises(RarefedError, match=re.escape(message)):
        build_network(custom(function), MNIST, seed=0)


def test_weights_of_another_release_of_the_model_are_refused():
    with pytest.raises(RarefedError, match="do not fit"):
        set_weights(nn.Linear(3, 2), get_weights(nn.Linear(1, 2)))


def test_a_policy_allows_no_factory_unless_it_names_it():
    job = job_with("model.kind=custom", "model.factory=lab.nets:build")
    for policy in (Policy(), Policy(allowed_models=["custom"], allowed_factories=["lab.nets:b"])):
        with pytest.raises(PolicyError, match="allowed_factories"):
            policy.check_rules(job)
    Policy(allowed_factories=["lab.nets:build"]).check_rules(job)
    with pytest.raises(PolicyError, match="reads images"):
        Policy(allowed_columns=["age"]).check_rules(job_with())


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("model.kind=logistic", 'images need "cnn" or "custom"'),
        ("model.kind=custom", "go together"),
        ("model.kind=custom model.factory=os.system", "package.module:function"),
        ("imbalance.resampling=smote", "images take none, oversample"),
        ("imbalance.resampling=oversample imbalance.iwds=true", "not both"),
        ("training.algorithm=newton", "cannot train a network"),
        ("training.patience=2 training.validation_share=0", "rows to judge by"),
        ("preprocessing.clip_z=5", "only tables"),
        ("data.heigth=5", "data.heigth: no such key. Did you mean data.height?"),
        ("data.height=0", "job: data.height: Input should be greater"),
        ("evaluation.every=2", "rides along"),
    ],
)
def test_a_mistake_in_a_job_on_images_names_its_key(overrides, message):
    with pytest.raises(RarefedError, match=re.escape(message)):
        job_with(*overrides.split())


@pytest.mark.parametrize("override", ["model.kind=cnn", "imbalance.iwds=true"])
def test_a_table_refuses_what_only_images_use(override):
    with pytest.raises(RarefedError, match=override.split("=")[0]):
        federations.job_with(override)


def test_images_have_their_own_defaults_which_the_manual_lists():
    job = make_job({"data": schema()})
    assert Job.model_validate_json(job.model_dump_json()) == job == Job(data=job.data)
    manual = (ROOT / "docs" / "cnn.md").read_text()
    for section, defaults in IMAGE_DEFAULTS.items():
        for key, value in defaults.items():
            assert getattr(getattr(job, section), key) == value
            shown = f"{value:g}" if type(value) is float else str(value).lower()
            assert f"| `{section}.{key}` | `{shown}` |" in manual


def test_the_cure_has_the_papers_rounds_cohort_and_epochs():
    for name in ("mnist.toml", "mnist-paper.toml"):
        training = load_job(ROOT / "examples" / name).training
        assert (training.rounds, training.sites_per_round, training.local_epochs) == (50, 10, 5)


def test_pixel_sums_give_the_pooled_mean_and_spread():
    pixels = np.random.default_rng(0).integers(0, 256, (30, 2, 5, 4), dtype=np.uint8)
    pixels[:, 1] = 255
    sums = pixel_moments(pixels, np.arange(10)) + pixel_moments(pixels, np.arange(10, 30))
    scale = PixelScale.from_moments(sums, 30)
    assert scale.mean == pytest.approx([pixels[:, 0].mean(), 255], abs=1e-3)
    assert scale.spread == pytest.approx([pixels[:, 0].std(), 1], abs=1e-3)


@pytest.mark.parametrize(
    ("method", "counts"),
    [("oversample", [90, 0, 90]), ("undersample", [10, 0, 10]), ("hybrid", [50, 0, 50])],
)
def test_images_are_resampled_by_index_and_evenly(method, counts):
    labels = np.repeat([0, 2], [90, 10])
    wanted = rows_per_epoch(np.bincount(labels), Imbalance(resampling=method), round=1)
    drawn = draw_epoch(labels, wanted, np.random.default_rng(0))
    assert np.bincount(labels[drawn]).tolist() == counts
    uses = np.bincount(drawn, minlength=100)
    assert np.ptp(uses[:90]) <= 1 and np.ptp(uses[90:]) == 0


def test_iwds_starts_balanced_and_fades():
    early, late = (
        rows_per_epoch(np.array([900, 0, 10]), Imbalance(iwds=True), t) for t in (1, 999)
    )
    assert [early.sum(), late.sum()] == pytest.approx([910, 910])
    assert early[2] / early[0] == pytest.approx(0.957, abs=0.002)
    assert late[2] / late[0] == pytest.approx(10 / (1 - 0.99**10) / 900, abs=0.002)


def training_set(**options):
    inputs = torch.randn(40, 1, 6, 6, generator=torch.Generator().manual_seed(0))
    return TrainingSet(10 * inputs, torch.arange(40) % 2, torch.ones(2), **options)


def test_clipped_descent_is_torchs_own_sgd():
    rows, (ours, reference) = training_set(), (nn.Linear(36, 2) for _ in range(2))
    reference.load_state_dict(ours.state_dict())
    descent = Descent(2, 16, 0.1, {}, 0, 0, clip_norm=0.5, short_last_step=False)
    descend(nn.Sequential(nn.Flatten(), ours), rows, descent, seed=3)
    random, optimizer = np.random.default_rng(3), torch.optim.SGD(reference.parameters(), lr=0.1)
    for _ in range(2):
        for batch in torch.from_numpy(random.permutation(40)).split(16):
            optimizer.zero_grad()
            outputs = reference(rows.inputs[batch].flatten(1))
            nn.functional.cross_entropy(outputs, rows.labels[batch]).backward()
            assert nn.utils.clip_grad_norm_(reference.parameters(), 0.5) > 0.5
            optimizer.step()
    assert torch.allclose(ours.weight, reference.weight, atol=1e-6)


def test_training_reads_one_number_back_from_the_device():
    class Reads(TorchDispatchMode):
        count = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            self.count += "_local_scalar_dense" in str(function) or "nonzero" in str(function)
            return function(*args, **kwargs or {})

    rows = training_set(offsets=torch.ones(2), margin=1)
    with Reads() as reads:
        network = nn.Sequential(nn.Flatten(), nn.Linear(16, 2))
        descend(network, rows, Descent(3, 8, 0.1, {}, 0.1, 2, clip_norm=5), seed=0)
    assert reads.count == 1
