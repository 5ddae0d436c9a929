"""One line on why a call to the coordinator failed."""

from pathlib import Path

from rarefed_client.diagnosis import diagnose
from rarefed_common.errors import RarefedError


def explain_failure(bundle: Path, server: str) -> str:
    try:
        list(diagnose(bundle, server))
    except RarefedError as error:
        return str(error)
    return f"The connection to {server} broke, though the coordinator answers again now."
