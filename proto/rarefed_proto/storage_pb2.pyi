from rarefed_proto import sum_pb2 as _sum_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PinnedSum(_message.Message):
    __slots__ = ("sum", "threshold", "invited", "sharers", "product", "noise_seeds", "site_scores")
    class NoiseSeedsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bytes
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bytes] = ...) -> None: ...
    class SiteScoresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _sum_pb2.Measures
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_sum_pb2.Measures, _Mapping]] = ...) -> None: ...
    SUM_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    INVITED_FIELD_NUMBER: _ClassVar[int]
    SHARERS_FIELD_NUMBER: _ClassVar[int]
    PRODUCT_FIELD_NUMBER: _ClassVar[int]
    NOISE_SEEDS_FIELD_NUMBER: _ClassVar[int]
    SITE_SCORES_FIELD_NUMBER: _ClassVar[int]
    sum: int
    threshold: int
    invited: _containers.RepeatedScalarFieldContainer[str]
    sharers: int
    product: bytes
    noise_seeds: _containers.ScalarMap[str, bytes]
    site_scores: _containers.MessageMap[str, _sum_pb2.Measures]
    def __init__(self, sum: _Optional[int] = ..., threshold: _Optional[int] = ..., invited: _Optional[_Iterable[str]] = ..., sharers: _Optional[int] = ..., product: _Optional[bytes] = ..., noise_seeds: _Optional[_Mapping[str, bytes]] = ..., site_scores: _Optional[_Mapping[str, _sum_pb2.Measures]] = ...) -> None: ...
