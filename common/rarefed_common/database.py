"""A daemon's SQLite file: durable, versioned, and used by one process at a time."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rarefed_common.errors import StorageError


class Database:
    def __init__(self, path: Path | None, schema: str, version: int) -> None:
        """Open or create the file at `path`; None keeps everything in memory."""
        self._path = path
        if path:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._explained():
            self._connection = sqlite3.connect(
                path or ":memory:", timeout=0, check_same_thread=False
            )
            # The exclusive lock lasts until the process ends, however it ends.
            self._connection.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "PRAGMA synchronous = FULL; BEGIN EXCLUSIVE; COMMIT;"
            )
            (found,) = self._connection.execute("PRAGMA user_version").fetchone()
            if self._connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise self.damaged()
            if found == 0:
                self._connection.executescript(
                    f"BEGIN; {schema}; PRAGMA user_version = {version}; COMMIT;"
                )
            elif found != version:
                raise StorageError(
                    f"{path} has format {found}, and this rarefed reads format {version}. "
                    "Upgrade rarefed."
                )

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Everything in the block is on disk when it ends, or nothing is."""
        with self._explained(), self._connection:
            yield self._connection

    def damaged(self) -> StorageError:
        return StorageError(f"{self._path} is damaged. Restore it from a backup.")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            advice = {
                sqlite3.SQLITE_BUSY: "Another rarefed uses this folder: give each its own.",
                sqlite3.SQLITE_CORRUPT: "Restore it from a backup.",
                sqlite3.SQLITE_NOTADB: "Restore it from a backup.",
            }.get(error.sqlite_errorcode, "Check the disk's space and the folder's permissions.")
            raise StorageError(f"{self._path}: {error}. {advice}") from None
