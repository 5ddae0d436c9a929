"""Messages as frames on a stream, and the package's own types as messages."""

from google.protobuf.message import DecodeError, Message

from rarefed_common.errors import ProtocolError
from rarefed_common.measures import StepRecord, publishable
from rarefed_common.steps import Cohort, Measures, Plan
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb

PROTOCOL_VERSION = 1
FRAME_BYTES = 256 * 1024  # half a second at 4 Mbit/s, so that a slow link still shows progress
HEARTBEAT_SECONDS = 2.0

_GRPC_PREFIX, _HTTP2_HEADER, _TLS_OVERHEAD, _TLS_RECORD = 5, 9, 22, 16384


def parse[M: Message](kind: type[M], content: bytes) -> M:
    try:
        return kind.FromString(content)
    except DecodeError:
        raise ProtocolError(f"A {kind.__name__} message is malformed.") from None


def to_frames(message: Message) -> list[api.Frame]:
    content = message.SerializeToString()
    return [
        api.Frame(
            data=content[start : start + FRAME_BYTES], more=start + FRAME_BYTES < len(content)
        )
        for start in range(0, max(len(content), 1), FRAME_BYTES)
    ]


class Assembler:
    """Joins frames into messages, within a limit on their size."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def add(self, frame: api.Frame, limit: int) -> bytes | None:
        """The message's bytes if this frame completes it."""
        data = frame.data
        if len(self._pieces) * FRAME_BYTES + len(data) > limit:
            raise ProtocolError(f"A message is over the {limit} bytes allowed at this point.")
        if frame.more and len(data) != FRAME_BYTES:  # or empty ones could go on for ever
            raise ProtocolError("A frame that is not a message's last must be full.")
        self._pieces.append(data)
        if frame.more:
            return None
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)


def wire_bytes(message: Message) -> int:
    """A message's size on the connection, with its frames and gRPC, HTTP/2 and TLS headers."""
    whole_frames, rest = divmod(message.ByteSize(), FRAME_BYTES)

    def framed(size: int) -> int:
        size += 1 + -(-size.bit_length() // 7) + _GRPC_PREFIX + _HTTP2_HEADER
        return size + _TLS_OVERHEAD * -(-size // _TLS_RECORD)

    return whole_frames * framed(FRAME_BYTES) + framed(rest)


def plan_to_wire(plan: Plan) -> pb.Plan:
    return pb.Plan(
        kind=plan.kind,
        vector_bits=plan.vector_bits,
        round=plan.round,
        cohort=plan.cohort.name,
        needs=plan.needs,
    )


def plan_from_wire(plan: pb.Plan) -> Plan:
    if plan.cohort not in pb.Plan.Cohort.values():
        raise ProtocolError("The next step names an unknown kind of cohort.")
    return Plan(plan.kind, plan.vector_bits, plan.round, Cohort(plan.cohort), tuple(plan.needs))


def measures_to_wire(measures: Measures) -> pb.Measures:
    """The one way by which a measure leaves a site, so the fixed list is applied here."""
    return pb.Measures(round=measures.round, values=publishable(measures).values)


def measures_from_wire(measures: pb.Measures) -> Measures:
    return publishable(Measures(measures.round, dict(sorted(measures.values.items()))))


def step_from_wire(step: api.StepRecord) -> StepRecord:
    header = parse(pb.StateHeader, step.header)
    return StepRecord(
        kind=step.kind,
        round=step.round,
        seconds=step.seconds,
        bytes_up=step.bytes_up,
        bytes_down=step.bytes_down,
        sites=list(header.survivors),
        published=[measures_from_wire(measures) for measures in header.published],
        site_scores={
            site: measures_from_wire(scores) for site, scores in sorted(step.site_scores.items())
        },
    )


def has_ended(job: api.JobStatus) -> bool:
    return job.state in (api.JobStatus.FINISHED, api.JobStatus.FAILED, api.JobStatus.CANCELLED)
