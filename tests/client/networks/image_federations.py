"""Small sites of made-up images, and a whole job over them with a plain sum."""

import numpy as np

from rarefed_client.images import Images
from tests.client.learning import federations

SIDE = 8
QUICK = ("training.rounds=2", "training.local_epochs=2", "training.batch_size=32")


def schema(classes=3, side=SIDE, channels=1):
    names = ["dark", "grey", "light"][:classes]
    return {"kind": "images", "classes": names, "height": side, "width": side, "channels": channels}


def images(counts, seed, noise=40, held_out=None):
    """Each class has its own brightness, to which every image adds noise of its own."""
    random = np.random.default_rng(seed)
    labels = random.permutation(np.repeat(np.arange(len(counts)), counts))
    brightness = 70 + 50 * labels + random.normal(0, noise / 2, len(labels))
    pixels = brightness[:, None, None, None] + random.normal(0, 20, (len(labels), 1, SIDE, SIDE))
    mask = None if held_out is None else np.full(len(labels), held_out)
    return Images(pixels.clip(0, 255).astype(np.uint8), labels, mask)


def sites(counts=(60, 24, 8), noise=20):
    return {f"site-{seed}": images(counts, seed, noise) for seed in range(3)}


def job_with(*overrides, classes=3):
    return federations.job_with(*QUICK, *overrides, data=schema(classes))


def federate(own_sites, *overrides, classes=3):
    return federations.federate(own_sites, *QUICK, *overrides, data=schema(classes))


def flat_weights(run):
    return np.concatenate([each.ravel() for each in run.fitted.model.weights.values()])
