"""Synthetic sites, and a whole job over them with a plain sum."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rarefed_client.compute import use_threads
from rarefed_client.fitted import Fitted
from rarefed_client.learning.split import derive_seed, split_rows
from rarefed_client.program import SiteProgram
from rarefed_client.records import MISSING, Records
from rarefed_common.job import Job, make_job
from rarefed_common.measures import History, StepRecord
from rarefed_lab.plain_sum import PlainStep, run_steps

SCHEMA = {
    "label": "died",
    "classes": ["no", "yes"],
    "numeric": ["age", "lactate", "ventilated"],
    "categorical": {"ward": ["medical", "surgical", "cardiac"]},
}


def job_with(*overrides, data=SCHEMA):
    return make_job({"data": dict(data)}, overrides)


def hospital(rows, seed, sickness=0.0, classes=2):
    """About one in eight dies. `sickness` shifts the patients, not what their values mean."""
    random = np.random.default_rng(seed)
    age = np.round(random.normal(65 + 8 * sickness, 12, rows))
    lactate = random.lognormal(0.4 + 0.3 * sickness, 0.5, rows)
    ventilated = random.random(rows) < 0.2
    ward = random.choice(3, rows, p=[0.5, 0.3, 0.2])
    odds = -3.6 + 0.05 * (age - 65) + 0.5 * lactate + 0.9 * ventilated + 0.6 * (ward == 2)
    logits = np.column_stack([0 * odds, odds, 2.0 * (ward == 1) - 2][:classes])
    labels = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    lactate[random.random(rows) < 0.1] = np.nan
    ward[random.random(rows) < 0.05] = MISSING
    numeric = np.column_stack([age, lactate, ventilated])
    return Records(numeric, ward[:, np.newaxis].astype(np.int16), labels)


def hospitals(count=4, rows=500, classes=2):
    sickness = np.linspace(-1, 1, count)
    return {
        f"site-{index}": hospital(rows + 100 * index, index, sickness[index], classes)
        for index in range(count)
    }


def take(records, rows):
    patients = None if records.patients is None else records.patients[rows]
    return Records(records.numeric[rows], records.categorical[rows], records.labels[rows], patients)


def join(many):
    many = list(many)
    fields = ("numeric", "categorical", "labels")
    return Records(*(np.concatenate([getattr(one, name) for one in many]) for name in fields))


def split_of(job, site, records):
    validation = job.training.validation_share if job.training.patience else 0
    seed = derive_seed(job.training.seed, site, "split")
    return split_rows(records.labels, records.patients, job.evaluation.test_share, validation, seed)


@dataclass
class Run:
    job: Job
    sites: dict[str, Records]
    steps: list[PlainStep]

    @property
    def parts(self):
        return self.steps[-1].parts

    @property
    def kinds(self):
        return [step.plan.kind for step in self.steps]

    @cached_property
    def fitted(self):
        return Fitted.from_parts(self.job, self.parts)

    @cached_property
    def history(self):
        history = History(self.job.convergence)
        for step in self.steps:
            plan, published = step.plan, step.outcome.published
            history.add(StepRecord(plan.kind, plan.round, 0, 1, 1, step.cohort, published, {}))
        return history

    def pooled(self, side):
        """All sites' "train", "validation" or "test" rows in one table."""
        return join(
            take(records, getattr(split_of(self.job, site, records), side))
            for site, records in self.sites.items()
        )


def programs_for(job, sites, device="cpu"):
    use_threads(1)
    return {name: SiteProgram(job, name, records, device=device) for name, records in sites.items()}


def federate(sites, *overrides, data=SCHEMA):
    job = job_with(*overrides, data=data)
    return Run(job, sites, list(run_steps(job, programs_for(job, sites))))
