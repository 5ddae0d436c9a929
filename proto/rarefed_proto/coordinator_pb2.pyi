from rarefed_proto import sum_pb2 as _sum_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Frame(_message.Message):
    __slots__ = ("data", "more")
    DATA_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    more: bool
    def __init__(self, data: _Optional[bytes] = ..., more: _Optional[bool] = ...) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class JobRequest(_message.Message):
    __slots__ = ("id", "from_step")
    ID_FIELD_NUMBER: _ClassVar[int]
    FROM_STEP_FIELD_NUMBER: _ClassVar[int]
    id: str
    from_step: int
    def __init__(self, id: _Optional[str] = ..., from_step: _Optional[int] = ...) -> None: ...

class StepRecord(_message.Message):
    __slots__ = ("kind", "round", "seconds", "bytes_up", "bytes_down", "header", "site_scores")
    class SiteScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _sum_pb2.Measures
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_sum_pb2.Measures, _Mapping]] = ...) -> None: ...
    KIND_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    BYTES_UP_FIELD_NUMBER: _ClassVar[int]
    BYTES_DOWN_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    SITE_SCORES_FIELD_NUMBER: _ClassVar[int]
    kind: str
    round: int
    seconds: float
    bytes_up: int
    bytes_down: int
    header: bytes
    site_scores: _containers.MessageMap[str, _sum_pb2.Measures]
    def __init__(self, kind: _Optional[str] = ..., round: _Optional[int] = ..., seconds: _Optional[float] = ..., bytes_up: _Optional[int] = ..., bytes_down: _Optional[int] = ..., header: _Optional[bytes] = ..., site_scores: _Optional[_Mapping[str, _sum_pb2.Measures]] = ...) -> None: ...

class JobStatus(_message.Message):
    __slots__ = ("id", "name", "state", "message", "integrity_failure", "step_kind", "phase", "steps", "round", "rounds", "progress_time", "quorum", "selected", "dropped", "missing", "measures", "tolerance", "bytes_up", "bytes_down", "round_seconds", "phase_seconds", "site_scores")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        QUEUED: _ClassVar[JobStatus.State]
        RUNNING: _ClassVar[JobStatus.State]
        WAITING: _ClassVar[JobStatus.State]
        FINISHED: _ClassVar[JobStatus.State]
        FAILED: _ClassVar[JobStatus.State]
        CANCELLED: _ClassVar[JobStatus.State]
    QUEUED: JobStatus.State
    RUNNING: JobStatus.State
    WAITING: JobStatus.State
    FINISHED: JobStatus.State
    FAILED: JobStatus.State
    CANCELLED: JobStatus.State
    class MeasuresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class PhaseSecondsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class SiteScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _sum_pb2.Measures
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_sum_pb2.Measures, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    INTEGRITY_FAILURE_FIELD_NUMBER: _ClassVar[int]
    STEP_KIND_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    ROUNDS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_TIME_FIELD_NUMBER: _ClassVar[int]
    QUORUM_FIELD_NUMBER: _ClassVar[int]
    SELECTED_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    MEASURES_FIELD_NUMBER: _ClassVar[int]
    TOLERANCE_FIELD_NUMBER: _ClassVar[int]
    BYTES_UP_FIELD_NUMBER: _ClassVar[int]
    BYTES_DOWN_FIELD_NUMBER: _ClassVar[int]
    ROUND_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PHASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    SITE_SCORES_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    state: JobStatus.State
    message: str
    integrity_failure: bool
    step_kind: str
    phase: str
    steps: int
    round: int
    rounds: int
    progress_time: float
    quorum: int
    selected: _containers.RepeatedScalarFieldContainer[str]
    dropped: _containers.RepeatedScalarFieldContainer[str]
    missing: _containers.RepeatedScalarFieldContainer[str]
    measures: _containers.ScalarMap[str, float]
    tolerance: float
    bytes_up: int
    bytes_down: int
    round_seconds: float
    phase_seconds: _containers.ScalarMap[str, float]
    site_scores: _containers.MessageMap[str, _sum_pb2.Measures]
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., state: _Optional[_Union[JobStatus.State, str]] = ..., message: _Optional[str] = ..., integrity_failure: _Optional[bool] = ..., step_kind: _Optional[str] = ..., phase: _Optional[str] = ..., steps: _Optional[int] = ..., round: _Optional[int] = ..., rounds: _Optional[int] = ..., progress_time: _Optional[float] = ..., quorum: _Optional[int] = ..., selected: _Optional[_Iterable[str]] = ..., dropped: _Optional[_Iterable[str]] = ..., missing: _Optional[_Iterable[str]] = ..., measures: _Optional[_Mapping[str, float]] = ..., tolerance: _Optional[float] = ..., bytes_up: _Optional[int] = ..., bytes_down: _Optional[int] = ..., round_seconds: _Optional[float] = ..., phase_seconds: _Optional[_Mapping[str, float]] = ..., site_scores: _Optional[_Mapping[str, _sum_pb2.Measures]] = ...) -> None: ...

class SiteStatus(_message.Message):
    __slots__ = ("name", "connected", "declined", "bytes_up", "bytes_down", "dropouts", "upload_seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONNECTED_FIELD_NUMBER: _ClassVar[int]
    DECLINED_FIELD_NUMBER: _ClassVar[int]
    BYTES_UP_FIELD_NUMBER: _ClassVar[int]
    BYTES_DOWN_FIELD_NUMBER: _ClassVar[int]
    DROPOUTS_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    connected: bool
    declined: str
    bytes_up: int
    bytes_down: int
    dropouts: int
    upload_seconds: float
    def __init__(self, name: _Optional[str] = ..., connected: _Optional[bool] = ..., declined: _Optional[str] = ..., bytes_up: _Optional[int] = ..., bytes_down: _Optional[int] = ..., dropouts: _Optional[int] = ..., upload_seconds: _Optional[float] = ...) -> None: ...

class FederationStatus(_message.Message):
    __slots__ = ("jobs", "sites", "epoch", "certificate_expiry")
    class CertificateExpiryEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    JOBS_FIELD_NUMBER: _ClassVar[int]
    SITES_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    CERTIFICATE_EXPIRY_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[JobStatus]
    sites: _containers.RepeatedCompositeFieldContainer[SiteStatus]
    epoch: int
    certificate_expiry: _containers.ScalarMap[str, float]
    def __init__(self, jobs: _Optional[_Iterable[_Union[JobStatus, _Mapping]]] = ..., sites: _Optional[_Iterable[_Union[SiteStatus, _Mapping]]] = ..., epoch: _Optional[int] = ..., certificate_expiry: _Optional[_Mapping[str, float]] = ...) -> None: ...

class JobUpdate(_message.Message):
    __slots__ = ("status", "steps")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    status: JobStatus
    steps: _containers.RepeatedCompositeFieldContainer[StepRecord]
    def __init__(self, status: _Optional[_Union[JobStatus, _Mapping]] = ..., steps: _Optional[_Iterable[_Union[StepRecord, _Mapping]]] = ...) -> None: ...

class JobExport(_message.Message):
    __slots__ = ("job", "final", "steps")
    JOB_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    job: _sum_pb2.SignedJob
    final: _sum_pb2.StateDelivery
    steps: _containers.RepeatedCompositeFieldContainer[StepRecord]
    def __init__(self, job: _Optional[_Union[_sum_pb2.SignedJob, _Mapping]] = ..., final: _Optional[_Union[_sum_pb2.StateDelivery, _Mapping]] = ..., steps: _Optional[_Iterable[_Union[StepRecord, _Mapping]]] = ...) -> None: ...
