"""Local resampling of a site's training rows. Nothing that happens here leaves the site."""

from rarefed_client.resampling.adaptive import adapt, method_for
from rarefed_client.resampling.draws import training_rows
from rarefed_client.resampling.once import Resampled, log, resample
from rarefed_client.resampling.targets import fallback_for

__all__ = ["Resampled", "adapt", "fallback_for", "log", "method_for", "resample", "training_rows"]
