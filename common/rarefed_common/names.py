"""What members and the coordinator's machine may be called."""

import ipaddress
import re
from collections.abc import Iterable
from enum import StrEnum

from rarefed_common.errors import RarefedError

AUTHORITY = "authority"
_MEMBER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}")
_HOST_NAME = re.compile(r"(?=.{1,253}$)([a-z0-9_-]{1,63}\.)*(?!\d+$)[a-z0-9_-]{1,63}")

IpAddress = ipaddress.IPv4Address | ipaddress.IPv6Address


class Role(StrEnum):
    COORDINATOR = "coordinator"
    OPERATOR = "operator"
    SITE = "site"


def role_for(name: str) -> Role:
    """The role that a name is issued with, so that approving a name also approves its rights."""
    if not _MEMBER_NAME.fullmatch(name):
        raise RarefedError(
            f"{name[:80]!r} cannot be a name: use up to 64 letters, digits, '.', '_' or '-', "
            "and start with a letter or digit."
        )
    if name == Role.COORDINATOR:
        return Role.COORDINATOR
    if name.partition("-")[0] == Role.OPERATOR:
        return Role.OPERATOR
    folded = name.lower()
    if folded in (AUTHORITY, Role.COORDINATOR) or folded.partition("-")[0] == Role.OPERATOR:
        raise _reserved(name)
    return Role.SITE


def check_site_name(name: str) -> None:
    if role_for(name) is not Role.SITE:
        raise _reserved(name)


def check_distinct(names: Iterable[str]) -> None:
    """Names become folders, and some file systems ignore case."""
    seen: dict[str, str] = {}
    for name in names:
        if name.lower() in seen:
            raise RarefedError(
                f"'{seen[name.lower()]}' and '{name}' are the same name, as case does not count. "
                "Give each member its own."
            )
        seen[name.lower()] = name


def as_ip(host: str) -> IpAddress | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def normal_host(host: str) -> str | None:
    """A host name or IP address in its one spelling, or None if it is neither."""
    if address := as_ip(host):
        return None if "%" in host else str(address)
    return host.lower() if _HOST_NAME.fullmatch(host.lower()) else None


def check_server_names(names: Iterable[str]) -> tuple[str, ...]:
    """The names for the coordinator's certificate, each once and in its one spelling."""
    checked = []
    for name in names:
        host = normal_host(name)
        if host is None or host in ("0.0.0.0", "::"):
            raise RarefedError(
                f"{name[:80]!r} cannot be a server name: give the host name or IP address that "
                "hospitals will dial, without a port, such as fl.example.org."
            )
        checked.append(host)
    if not checked:
        raise RarefedError("Give --server-name: the host name or address that hospitals will dial.")
    return tuple(dict.fromkeys(checked))


def _reserved(name: str) -> RarefedError:
    return RarefedError(
        f"'{name}' cannot be a site's name: authority, coordinator, operator and operator-* are "
        "reserved. Choose another."
    )
