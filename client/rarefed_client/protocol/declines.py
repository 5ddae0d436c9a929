"""Why a site sits a sum out. Its log gets the whole story, and the coordinator only the kind."""

import logging

from rarefed_client.protocol.member import BadPeer, SumFailed
from rarefed_common import errors
from rarefed_proto.sum_pb2 import Decline

log = logging.getLogger(__name__)


class OldEpoch(errors.RarefedError):
    """A revoked site still holds the old key, so it no longer vouches for a new job."""


class Lost(errors.RarefedError):
    """The coordinator refers to a sum, job or part that this process does not have."""


_REASONS: dict[type[Exception], Decline.Reason] = {
    SumFailed: Decline.INTEGRITY,
    BadPeer: Decline.PEER,
    OldEpoch: Decline.OLD_EPOCH,
    Lost: Decline.LOST,
    errors.ApprovalPending: Decline.APPROVAL,
    errors.PolicyError: Decline.POLICY,
    errors.DataError: Decline.DATA,
    errors.OutOfRange: Decline.OUT_OF_RANGE,
    errors.TrainingError: Decline.TRAINING,
    errors.OtherRelease: Decline.RELEASE,
    errors.IntegrityError: Decline.UNTRUSTED,
    errors.ProtocolError: Decline.UNTRUSTED,
}


def decline_for(error: Exception, *, opening: bool) -> Decline:
    reason = next((r for kind, r in _REASONS.items() if isinstance(error, kind)), Decline.FAILED)
    return Decline(
        reason=reason,
        explanation=str(error) if opening and reason == Decline.TRAINING else "",
        peer=error.peer if isinstance(error, BadPeer) else "",
    )


def complain(error: BaseException) -> None:
    passing = isinstance(error, Lost | errors.ApprovalPending)
    trace = None if isinstance(error, errors.RarefedError) else error
    log.log(logging.WARNING if passing else logging.ERROR, "%s", error, exc_info=trace)
