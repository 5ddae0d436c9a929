"""What a site must remember across restarts so that a coordinator cannot rewind it."""

import json
from collections.abc import Sequence
from pathlib import Path

from rarefed_common.database import Database
from rarefed_common.errors import IntegrityError
from rarefed_common.sealed_state import State

FORMAT = 1
_SCHEMA = """
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    job_hash BLOB NOT NULL,
    step INTEGER NOT NULL,
    state_hash BLOB NOT NULL,
    answered TEXT,  -- the survivors for which this site released shares of `step`, as JSON
    ended INTEGER NOT NULL DEFAULT 0
)"""


class Ledger:
    def __init__(self, path: Path | None) -> None:
        self._database = Database(path, _SCHEMA, FORMAT)

    def knows(self, job_id: str) -> bool:
        with self._database.transaction() as db:
            return bool(db.execute("SELECT 1 FROM jobs WHERE id = ?", (job_id,)).fetchone())

    def open_job(self) -> str:
        """The id of the newest job if it has not ended, or nothing."""
        with self._database.transaction() as db:
            row = db.execute("SELECT id, ended FROM jobs ORDER BY rowid DESC").fetchone()
        return row[0] if row and not row[1] else ""

    def advance(self, job_id: str, state: State) -> None:
        """Record `state` as the latest, unless it is older than or in conflict with that."""
        with self._database.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO jobs (id, job_hash, step, state_hash) VALUES (?, ?, ?, ?)",
                (job_id, state.job_hash, state.step, state.hash),
            )
            job_hash, step, state_hash, answered, ended = db.execute(
                "SELECT job_hash, step, state_hash, answered, ended FROM jobs WHERE id = ?",
                (job_id,),
            ).fetchone()
            if ended:
                raise IntegrityError(f"Job {job_id} has ended, and cannot be taken up again.")
            if job_hash != state.job_hash:
                raise IntegrityError(f"The coordinator offered a second job with the id {job_id}.")
            if state.step < step:
                raise IntegrityError(f"The coordinator went back from step {step} to {state.step}.")
            if state.hash == state_hash:
                return
            follows = state.header.parent == state_hash and (
                answered is None or json.loads(answered) == list(state.header.survivors)
            )
            if state.step == step or (state.step == step + 1 and not follows):
                raise IntegrityError(f"The coordinator forked the job after step {step}.")
            db.execute(
                "UPDATE jobs SET step = ?, state_hash = ?, answered = NULL WHERE id = ?",
                (state.step, state.hash, job_id),
            )

    def check_cohort(self, job_id: str, sites: Sequence[str]) -> None:
        """Two sums of one step over different sites would reveal their difference."""
        with self._database.transaction() as db:
            (answered,) = db.execute("SELECT answered FROM jobs WHERE id = ?", (job_id,)).fetchone()
        if answered is not None and json.loads(answered) != list(sites):
            raise IntegrityError("The coordinator repeated a step with a different set of sites.")

    def answer(self, job_id: str, survivors: Sequence[str]) -> None:
        """Bind the current step to these survivors, before a release for them leaves."""
        self.check_cohort(job_id, survivors)
        with self._database.transaction() as db:
            listed = json.dumps(list(survivors))
            db.execute("UPDATE jobs SET answered = ? WHERE id = ?", (listed, job_id))

    def end(self, job_id: str) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE jobs SET ended = 1 WHERE id = ?", (job_id,))

    def close(self) -> None:
        self._database.close()
