"""Jobs, steps and sealed states on disk. Each change is one transaction."""

from collections.abc import Mapping
from pathlib import Path

from google.protobuf.message import Message

from rarefed_common.database import Database
from rarefed_common.errors import ProtocolError
from rarefed_common.sealed_state import State
from rarefed_common.wire import parse
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.storage_pb2 import PinnedSum

FORMAT = 1
_SCHEMA = """
CREATE TABLE jobs (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    ended INTEGER NOT NULL DEFAULT 0,
    status BLOB NOT NULL,  -- JobStatus, as queued or as ended
    signed BLOB NOT NULL   -- SignedJob
);
CREATE TABLE states (job TEXT PRIMARY KEY, sealed BLOB NOT NULL);
CREATE TABLE parts (job TEXT, hash BLOB, sealed BLOB NOT NULL, PRIMARY KEY (job, hash));
CREATE TABLE steps (job TEXT, step INTEGER, record BLOB NOT NULL, PRIMARY KEY (job, step));
CREATE TABLE pinned_sums (job TEXT PRIMARY KEY, pinned BLOB NOT NULL);
CREATE TABLE certificates (site TEXT PRIMARY KEY, pem BLOB NOT NULL);
CREATE TABLE notices (serial INTEGER PRIMARY KEY, signed BLOB NOT NULL)"""


class Store:
    def __init__(self, path: Path | None) -> None:
        self._database = Database(path, _SCHEMA, FORMAT)

    def close(self) -> None:
        self._database.close()

    def add_job(self, job: pb.SignedJob, status: api.JobStatus) -> None:
        self._write(
            "INSERT INTO jobs (id, name, status, signed) VALUES (?, ?, ?, ?)",
            job.id, status.name, status.SerializeToString(), job.SerializeToString(),
        )  # fmt: skip

    def flag_integrity_failure(self, job_id: str) -> None:
        status = self.find(job_id)
        assert status
        status.integrity_failure = True
        self._write("UPDATE jobs SET status = ? WHERE id = ?", status.SerializeToString(), job_id)

    def end_job(self, status: api.JobStatus) -> None:
        with self._database.transaction() as db:
            ended = status.SerializeToString(), status.id
            db.execute("UPDATE jobs SET ended = 1, status = ? WHERE id = ?", ended)
            db.execute("DELETE FROM pinned_sums WHERE job = ?", (status.id,))

    def signed_job(self, job_id: str) -> pb.SignedJob | None:
        found = self._read("SELECT signed FROM jobs WHERE id = ?", job_id)
        return self._parse(pb.SignedJob, found[0]) if found else None

    def next_job(self) -> pb.SignedJob | None:
        found = self._read("SELECT signed FROM jobs WHERE NOT ended ORDER BY rowid LIMIT 1")
        return self._parse(pb.SignedJob, found[0]) if found else None

    def find(self, id_or_name: str) -> api.JobStatus | None:
        """The job with this id, or the newest with this name, or for "" the newest of all."""
        found = self._read(
            "SELECT status FROM jobs WHERE ?1 IN (id, name, '')"
            " ORDER BY id = ?1 DESC, rowid DESC LIMIT 1",
            id_or_name,
        )
        return self._parse(api.JobStatus, found[0]) if found else None

    def statuses(self, ended: int) -> list[api.JobStatus]:
        """Every job that has not ended and the latest `ended` that have, oldest first."""
        found = self._read(
            "SELECT status FROM jobs WHERE NOT ended OR rowid IN"
            " (SELECT rowid FROM jobs WHERE ended ORDER BY rowid DESC LIMIT ?) ORDER BY rowid",
            ended,
        )
        return [self._parse(api.JobStatus, status) for status in found]

    def state(self, job_id: str) -> pb.StateDelivery:
        sealed = self._read("SELECT sealed FROM states WHERE job = ?", job_id)
        return pb.StateDelivery(
            state=self._parse(pb.SealedState, sealed[0] if sealed else b""),
            parts=self._read("SELECT sealed FROM parts WHERE job = ?", job_id),
        )

    def steps(self, job_id: str, start: int = 0, count: int = -1) -> list[api.StepRecord]:
        query = "SELECT record FROM steps WHERE job = ? AND step >= ? ORDER BY step LIMIT ?"
        return [self._parse(api.StepRecord, r) for r in self._read(query, job_id, start, count)]

    def pin(self, job_id: str, pinned: PinnedSum) -> None:
        self._write("REPLACE INTO pinned_sums VALUES (?, ?)", job_id, pinned.SerializeToString())

    def pinned(self, job_id: str) -> PinnedSum | None:
        found = self._read("SELECT pinned FROM pinned_sums WHERE job = ?", job_id)
        return self._parse(PinnedSum, found[0]) if found else None

    def commit_step(
        self, job_id: str, state: State, fresh: Mapping[bytes, bytes], record: api.StepRecord
    ) -> None:
        """Replace the job's state, and drop the parts that only earlier states used."""
        with self._database.transaction() as db:
            stored = {h for (h,) in db.execute("SELECT hash FROM parts WHERE job = ?", (job_id,))}
            for stale in stored - {ref.hash for ref in state.part_refs()}:
                db.execute("DELETE FROM parts WHERE job = ? AND hash = ?", (job_id, stale))
            db.execute("DELETE FROM pinned_sums WHERE job = ?", (job_id,))
            for part in fresh.items():
                db.execute("REPLACE INTO parts VALUES (?, ?, ?)", (job_id, *part))
            sealed, step = state.sealed.SerializeToString(), record.SerializeToString()
            db.execute("REPLACE INTO states VALUES (?, ?)", (job_id, sealed))
            db.execute("INSERT INTO steps VALUES (?, ?, ?)", (job_id, state.step - 1, step))

    def register(self, site: str, certificate: bytes) -> None:
        self._write("REPLACE INTO certificates VALUES (?, ?)", site, certificate)

    def certificates(self) -> list[bytes]:
        return self._read("SELECT pem FROM certificates")

    def add_notice(self, serial: int, signed: bytes) -> None:
        self._write("REPLACE INTO notices VALUES (?, ?)", serial, signed)

    def newest_notice(self) -> bytes | None:
        return next(
            iter(self._read("SELECT signed FROM notices ORDER BY serial DESC LIMIT 1")), None
        )

    def _read(self, query: str, *values: object) -> list[bytes]:
        with self._database.transaction() as db:
            return [content for (content,) in db.execute(query, values)]

    def _parse[M: Message](self, kind: type[M], content: bytes) -> M:
        try:
            return parse(kind, content)
        except ProtocolError:
            raise self._database.damaged() from None

    def _write(self, statement: str, *values: object) -> None:
        with self._database.transaction() as db:
            db.execute(statement, values)
