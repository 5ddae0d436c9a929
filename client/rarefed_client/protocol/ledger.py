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
    epoch INTEGER NOT NULL,
    answered TEXT,  -- the survivors for which this site released shares of `step`, as JSON
    ended INTEGER NOT NULL
)"""


class Ledger:
    def __init__(self, path: Path | None) -> None:
        self._database = Database(path, _SCHEMA, FORMAT)

    def knows(self, job_id: str) -> bool:
        with self._database.transaction() as db:
            return bool(db.execute("SELECT 1 FROM jobs WHERE id = ?", (job_id,)).fetchone())

    def open_job(self) -> tuple[str, int]:
        """The newest job's id and step, if it has not ended."""
        with self._database.transaction() as db:
            row = db.execute("SELECT id, step, ended FROM jobs ORDER BY rowid DESC").fetchone()
        return (row[0], row[1]) if row and not row[2] else ("", 0)

    def ended_jobs(self) -> list[str]:
        with self._database.transaction() as db:
            return [job_id for (job_id,) in db.execute("SELECT id FROM jobs WHERE ended")]

    def advance(self, job_id: str, lineage: Sequence[State]) -> None:
        """Record the last of `lineage` as the latest state, if it descends from the one before."""
        state = lineage[-1]
        with self._database.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO jobs VALUES (?, ?, ?, ?, ?, NULL, 0)",
                (job_id, state.job_hash, state.step, state.hash, state.header.epoch),
            )
            _, job_hash, step, state_hash, epoch, answered, ended = db.execute(
                "SELECT * FROM jobs WHERE id = ?", (job_id,)
            ).fetchone()
            if ended:
                raise IntegrityError(f"Job {job_id} has ended, and cannot be taken up again.")
            if job_hash != state.job_hash:
                raise IntegrityError(f"The coordinator offered a second job with the id {job_id}.")
            if state.step < step:
                raise IntegrityError(f"The coordinator went back from step {step} to {state.step}.")
            if state.header.epoch < epoch:
                raise IntegrityError("The coordinator went back to a key that was replaced.")
            if state.hash == state_hash:
                return
            child = next((s.header for s in lineage if s.header.parent == state_hash), None)
            if child is None or (answered and json.loads(answered) != list(child.survivors)):
                raise IntegrityError(f"The coordinator forked the job after step {step}.")
            db.execute(
                "UPDATE jobs SET step = ?, state_hash = ?, epoch = ?, answered = NULL WHERE id = ?",
                (state.step, state.hash, state.header.epoch, job_id),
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
            db.execute(
                "INSERT INTO jobs VALUES (?, x'', 0, x'', 0, NULL, 1)"
                " ON CONFLICT (id) DO UPDATE SET ended = 1",
                (job_id,),
            )

    def close(self) -> None:
        self._database.close()
