"""Who belongs: the authority's newest notice, and the certificate that each site last showed."""

import logging
from contextlib import suppress

from rarefed_common.bundle import Bundle, read_membership
from rarefed_common.certificates import Identity, identify
from rarefed_common.errors import RarefedError
from rarefed_common.membership import Membership
from rarefed_server.job_run import Consortium
from rarefed_server.store import Store

log = logging.getLogger(__name__)


class Registry:
    def __init__(self, bundle: Bundle, store: Store) -> None:
        self._bundle, self._store = bundle, store
        self._identities = {i.name: i for i in map(identify, store.certificates())}
        stored = store.newest_notice()
        try:
            self.membership = Membership.verify(stored or bundle.membership.signed, bundle.ca_pem)
        except RarefedError:
            raise RarefedError(
                f"The state folder belongs to another consortium than {bundle.folder}. "
                "Give --state a folder of its own."
            ) from None
        store.add_notice(self.membership.serial, self.membership.signed)
        self.take(bundle.membership)

    @property
    def consortium(self) -> Consortium:
        membership = self.membership
        sites = frozenset(membership.sites) | self._unrevoked().keys()
        return Consortium(membership.epoch, membership.modulus, sites)

    def register(self, certificate: bytes) -> None:
        identity = identify(certificate)
        if self._identities.get(identity.name) != identity:
            self._store.register(identity.name, certificate)
            self._identities[identity.name] = identity

    def offer(self, signed: bytes) -> bool:
        return self.take(Membership.verify(signed, self._bundle.ca_pem))

    def reread_bundle(self) -> bool:
        with suppress(RarefedError, OSError):  # it may be half copied; the next read will tell
            return self.take(read_membership(self._bundle.folder))
        return False

    def take(self, membership: Membership) -> bool:
        """Adopt the notice if it is newer, and say whether it was."""
        if membership.serial <= self.membership.serial:
            return False
        self._store.add_notice(membership.serial, membership.signed)
        self.membership = membership
        log.info("Membership notice %d: key epoch %d", membership.serial, membership.epoch)
        return True

    def expiry(self) -> dict[str, float]:
        holders = [self._bundle.identity, *self._unrevoked().values()]
        return {holder.name: holder.expires.timestamp() for holder in holders}

    def _unrevoked(self) -> dict[str, Identity]:
        revoked = self.membership.revoked
        return {name: i for name, i in self._identities.items() if i.serial not in revoked}
