from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SignedJob(_message.Message):
    __slots__ = ("id", "spec", "epoch", "seal")
    ID_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    SEAL_FIELD_NUMBER: _ClassVar[int]
    id: str
    spec: bytes
    epoch: int
    seal: bytes
    def __init__(self, id: _Optional[str] = ..., spec: _Optional[bytes] = ..., epoch: _Optional[int] = ..., seal: _Optional[bytes] = ...) -> None: ...

class Plan(_message.Message):
    __slots__ = ("kind", "vector_bits", "round", "cohort", "needs")
    class Cohort(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        ALL: _ClassVar[Plan.Cohort]
        SAMPLE: _ClassVar[Plan.Cohort]
        SAME: _ClassVar[Plan.Cohort]
    ALL: Plan.Cohort
    SAMPLE: Plan.Cohort
    SAME: Plan.Cohort
    KIND_FIELD_NUMBER: _ClassVar[int]
    VECTOR_BITS_FIELD_NUMBER: _ClassVar[int]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    COHORT_FIELD_NUMBER: _ClassVar[int]
    NEEDS_FIELD_NUMBER: _ClassVar[int]
    kind: str
    vector_bits: int
    round: int
    cohort: Plan.Cohort
    needs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, kind: _Optional[str] = ..., vector_bits: _Optional[int] = ..., round: _Optional[int] = ..., cohort: _Optional[_Union[Plan.Cohort, str]] = ..., needs: _Optional[_Iterable[str]] = ...) -> None: ...

class Measures(_message.Message):
    __slots__ = ("round", "values")
    class ValuesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    ROUND_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    round: int
    values: _containers.ScalarMap[str, float]
    def __init__(self, round: _Optional[int] = ..., values: _Optional[_Mapping[str, float]] = ...) -> None: ...

class PartRef(_message.Message):
    __slots__ = ("name", "hash", "epoch")
    NAME_FIELD_NUMBER: _ClassVar[int]
    HASH_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    name: str
    hash: bytes
    epoch: int
    def __init__(self, name: _Optional[str] = ..., hash: _Optional[bytes] = ..., epoch: _Optional[int] = ...) -> None: ...

class StateHeader(_message.Message):
    __slots__ = ("epoch", "step", "parent", "survivors", "next", "parts", "published")
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    PARENT_FIELD_NUMBER: _ClassVar[int]
    SURVIVORS_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    PUBLISHED_FIELD_NUMBER: _ClassVar[int]
    epoch: int
    step: int
    parent: bytes
    survivors: _containers.RepeatedScalarFieldContainer[str]
    next: Plan
    parts: _containers.RepeatedCompositeFieldContainer[PartRef]
    published: _containers.RepeatedCompositeFieldContainer[Measures]
    def __init__(self, epoch: _Optional[int] = ..., step: _Optional[int] = ..., parent: _Optional[bytes] = ..., survivors: _Optional[_Iterable[str]] = ..., next: _Optional[_Union[Plan, _Mapping]] = ..., parts: _Optional[_Iterable[_Union[PartRef, _Mapping]]] = ..., published: _Optional[_Iterable[_Union[Measures, _Mapping]]] = ...) -> None: ...

class SealedState(_message.Message):
    __slots__ = ("header", "seal")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    SEAL_FIELD_NUMBER: _ClassVar[int]
    header: bytes
    seal: bytes
    def __init__(self, header: _Optional[bytes] = ..., seal: _Optional[bytes] = ...) -> None: ...

class StateDelivery(_message.Message):
    __slots__ = ("state", "parts", "ancestors")
    STATE_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    ANCESTORS_FIELD_NUMBER: _ClassVar[int]
    state: SealedState
    parts: _containers.RepeatedScalarFieldContainer[bytes]
    ancestors: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, state: _Optional[_Union[SealedState, _Mapping]] = ..., parts: _Optional[_Iterable[bytes]] = ..., ancestors: _Optional[_Iterable[bytes]] = ...) -> None: ...

class SiteMessage(_message.Message):
    __slots__ = ("sum", "hello", "heartbeat", "advert", "shares", "upload", "release", "result", "decline")
    SUM_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    ADVERT_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    DECLINE_FIELD_NUMBER: _ClassVar[int]
    sum: int
    hello: Hello
    heartbeat: Heartbeat
    advert: Advert
    shares: Shares
    upload: Upload
    release: Release
    result: StateDelivery
    decline: Decline
    def __init__(self, sum: _Optional[int] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., advert: _Optional[_Union[Advert, _Mapping]] = ..., shares: _Optional[_Union[Shares, _Mapping]] = ..., upload: _Optional[_Union[Upload, _Mapping]] = ..., release: _Optional[_Union[Release, _Mapping]] = ..., result: _Optional[_Union[StateDelivery, _Mapping]] = ..., decline: _Optional[_Union[Decline, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("protocol", "open_job", "step")
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    OPEN_JOB_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    protocol: int
    open_job: str
    step: int
    def __init__(self, protocol: _Optional[int] = ..., open_job: _Optional[str] = ..., step: _Optional[int] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Advert(_message.Message):
    __slots__ = ("site", "mask_key", "share_key", "min_cohort", "seal")
    SITE_FIELD_NUMBER: _ClassVar[int]
    MASK_KEY_FIELD_NUMBER: _ClassVar[int]
    SHARE_KEY_FIELD_NUMBER: _ClassVar[int]
    MIN_COHORT_FIELD_NUMBER: _ClassVar[int]
    SEAL_FIELD_NUMBER: _ClassVar[int]
    site: str
    mask_key: bytes
    share_key: bytes
    min_cohort: int
    seal: bytes
    def __init__(self, site: _Optional[str] = ..., mask_key: _Optional[bytes] = ..., share_key: _Optional[bytes] = ..., min_cohort: _Optional[int] = ..., seal: _Optional[bytes] = ...) -> None: ...

class Shares(_message.Message):
    __slots__ = ("by_peer",)
    class ByPeerEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    BY_PEER_FIELD_NUMBER: _ClassVar[int]
    by_peer: _containers.ScalarMap[str, bytes]
    def __init__(self, by_peer: _Optional[_Mapping[str, bytes]] = ...) -> None: ...

class Upload(_message.Message):
    __slots__ = ("ciphertexts", "noise_seed", "own_scores")
    CIPHERTEXTS_FIELD_NUMBER: _ClassVar[int]
    NOISE_SEED_FIELD_NUMBER: _ClassVar[int]
    OWN_SCORES_FIELD_NUMBER: _ClassVar[int]
    ciphertexts: bytes
    noise_seed: bytes
    own_scores: Measures
    def __init__(self, ciphertexts: _Optional[bytes] = ..., noise_seed: _Optional[bytes] = ..., own_scores: _Optional[_Union[Measures, _Mapping]] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ("sealed",)
    SEALED_FIELD_NUMBER: _ClassVar[int]
    sealed: bytes
    def __init__(self, sealed: _Optional[bytes] = ...) -> None: ...

class Decline(_message.Message):
    __slots__ = ("reason", "explanation", "peer")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FAILED: _ClassVar[Decline.Reason]
        DATA: _ClassVar[Decline.Reason]
        POLICY: _ClassVar[Decline.Reason]
        APPROVAL: _ClassVar[Decline.Reason]
        OUT_OF_RANGE: _ClassVar[Decline.Reason]
        LOST: _ClassVar[Decline.Reason]
        UNTRUSTED: _ClassVar[Decline.Reason]
        OLD_EPOCH: _ClassVar[Decline.Reason]
        INTEGRITY: _ClassVar[Decline.Reason]
        TRAINING: _ClassVar[Decline.Reason]
        PEER: _ClassVar[Decline.Reason]
        RELEASE: _ClassVar[Decline.Reason]
    FAILED: Decline.Reason
    DATA: Decline.Reason
    POLICY: Decline.Reason
    APPROVAL: Decline.Reason
    OUT_OF_RANGE: Decline.Reason
    LOST: Decline.Reason
    UNTRUSTED: Decline.Reason
    OLD_EPOCH: Decline.Reason
    INTEGRITY: Decline.Reason
    TRAINING: Decline.Reason
    PEER: Decline.Reason
    RELEASE: Decline.Reason
    REASON_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    PEER_FIELD_NUMBER: _ClassVar[int]
    reason: Decline.Reason
    explanation: str
    peer: str
    def __init__(self, reason: _Optional[_Union[Decline.Reason, str]] = ..., explanation: _Optional[str] = ..., peer: _Optional[str] = ...) -> None: ...

class CoordinatorMessage(_message.Message):
    __slots__ = ("sum", "notice", "invite", "roster", "shares", "survivors", "open", "ended")
    SUM_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    INVITE_FIELD_NUMBER: _ClassVar[int]
    ROSTER_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    SURVIVORS_FIELD_NUMBER: _ClassVar[int]
    OPEN_FIELD_NUMBER: _ClassVar[int]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    sum: int
    notice: Notice
    invite: Invite
    roster: Roster
    shares: Shares
    survivors: Survivors
    open: Open
    ended: JobEnded
    def __init__(self, sum: _Optional[int] = ..., notice: _Optional[_Union[Notice, _Mapping]] = ..., invite: _Optional[_Union[Invite, _Mapping]] = ..., roster: _Optional[_Union[Roster, _Mapping]] = ..., shares: _Optional[_Union[Shares, _Mapping]] = ..., survivors: _Optional[_Union[Survivors, _Mapping]] = ..., open: _Optional[_Union[Open, _Mapping]] = ..., ended: _Optional[_Union[JobEnded, _Mapping]] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ("signed",)
    SIGNED_FIELD_NUMBER: _ClassVar[int]
    signed: bytes
    def __init__(self, signed: _Optional[bytes] = ...) -> None: ...

class Invite(_message.Message):
    __slots__ = ("job", "epoch", "start")
    JOB_FIELD_NUMBER: _ClassVar[int]
    EPOCH_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    job: SignedJob
    epoch: int
    start: StateDelivery
    def __init__(self, job: _Optional[_Union[SignedJob, _Mapping]] = ..., epoch: _Optional[int] = ..., start: _Optional[_Union[StateDelivery, _Mapping]] = ...) -> None: ...

class Roster(_message.Message):
    __slots__ = ("adverts",)
    ADVERTS_FIELD_NUMBER: _ClassVar[int]
    adverts: _containers.RepeatedCompositeFieldContainer[Advert]
    def __init__(self, adverts: _Optional[_Iterable[_Union[Advert, _Mapping]]] = ...) -> None: ...

class Survivors(_message.Message):
    __slots__ = ("sites",)
    SITES_FIELD_NUMBER: _ClassVar[int]
    sites: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, sites: _Optional[_Iterable[str]] = ...) -> None: ...

class Open(_message.Message):
    __slots__ = ("product", "noise_seeds", "releases", "parts")
    class NoiseSeedsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    class ReleasesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    PRODUCT_FIELD_NUMBER: _ClassVar[int]
    NOISE_SEEDS_FIELD_NUMBER: _ClassVar[int]
    RELEASES_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    product: bytes
    noise_seeds: _containers.ScalarMap[str, bytes]
    releases: _containers.ScalarMap[str, bytes]
    parts: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, product: _Optional[bytes] = ..., noise_seeds: _Optional[_Mapping[str, bytes]] = ..., releases: _Optional[_Mapping[str, bytes]] = ..., parts: _Optional[_Iterable[bytes]] = ...) -> None: ...

class JobEnded(_message.Message):
    __slots__ = ("job", "final")
    JOB_FIELD_NUMBER: _ClassVar[int]
    FINAL_FIELD_NUMBER: _ClassVar[int]
    job: SignedJob
    final: StateDelivery
    def __init__(self, job: _Optional[_Union[SignedJob, _Mapping]] = ..., final: _Optional[_Union[StateDelivery, _Mapping]] = ...) -> None: ...
