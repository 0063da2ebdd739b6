from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    KIND_UNSPECIFIED: _ClassVar[Kind]
    KIND_SPAN: _ClassVar[Kind]
    KIND_LOG: _ClassVar[Kind]
    KIND_READS: _ClassVar[Kind]
    KIND_RETRIEVAL: _ClassVar[Kind]
    KIND_INTENT: _ClassVar[Kind]
    KIND_OUTCOME: _ClassVar[Kind]
    KIND_COMMIT: _ClassVar[Kind]
    KIND_LEASE_GRANT: _ClassVar[Kind]
    KIND_LEASE_REVOKE: _ClassVar[Kind]
    KIND_GATE_REQUEST: _ClassVar[Kind]
    KIND_GATE_DECISION: _ClassVar[Kind]
    KIND_POLICY_DENIAL: _ClassVar[Kind]
    KIND_DERIVATION: _ClassVar[Kind]
    KIND_FORGET: _ClassVar[Kind]
    KIND_STATUS: _ClassVar[Kind]
    KIND_RUN_START: _ClassVar[Kind]
    KIND_RUN_END: _ClassVar[Kind]
    KIND_LOG_START: _ClassVar[Kind]
    KIND_DAY_SEAL: _ClassVar[Kind]
    KIND_KEY_ROTATION: _ClassVar[Kind]
    KIND_MANIFEST: _ClassVar[Kind]
    KIND_ERASURE: _ClassVar[Kind]
    KIND_PRUNE: _ClassVar[Kind]
    KIND_ACCESS: _ClassVar[Kind]
    KIND_SUSPECT: _ClassVar[Kind]
    KIND_REVIEW: _ClassVar[Kind]
    KIND_FINDING: _ClassVar[Kind]

class Origin(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ORIGIN_UNSPECIFIED: _ClassVar[Origin]
    ORIGIN_INFERRED: _ClassVar[Origin]
    ORIGIN_DECLARED: _ClassVar[Origin]
    ORIGIN_OBSERVED: _ClassVar[Origin]

class Sensitivity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    SENSITIVITY_UNSPECIFIED: _ClassVar[Sensitivity]
    SENSITIVITY_PUBLIC: _ClassVar[Sensitivity]
    SENSITIVITY_INTERNAL: _ClassVar[Sensitivity]
    SENSITIVITY_PRIVATE: _ClassVar[Sensitivity]
    SENSITIVITY_SECRET: _ClassVar[Sensitivity]
KIND_UNSPECIFIED: Kind
KIND_SPAN: Kind
KIND_LOG: Kind
KIND_READS: Kind
KIND_RETRIEVAL: Kind
KIND_INTENT: Kind
KIND_OUTCOME: Kind
KIND_COMMIT: Kind
KIND_LEASE_GRANT: Kind
KIND_LEASE_REVOKE: Kind
KIND_GATE_REQUEST: Kind
KIND_GATE_DECISION: Kind
KIND_POLICY_DENIAL: Kind
KIND_DERIVATION: Kind
KIND_FORGET: Kind
KIND_STATUS: Kind
KIND_RUN_START: Kind
KIND_RUN_END: Kind
KIND_LOG_START: Kind
KIND_DAY_SEAL: Kind
KIND_KEY_ROTATION: Kind
KIND_MANIFEST: Kind
KIND_ERASURE: Kind
KIND_PRUNE: Kind
KIND_ACCESS: Kind
KIND_SUSPECT: Kind
KIND_REVIEW: Kind
KIND_FINDING: Kind
ORIGIN_UNSPECIFIED: Origin
ORIGIN_INFERRED: Origin
ORIGIN_DECLARED: Origin
ORIGIN_OBSERVED: Origin
SENSITIVITY_UNSPECIFIED: Sensitivity
SENSITIVITY_PUBLIC: Sensitivity
SENSITIVITY_INTERNAL: Sensitivity
SENSITIVITY_PRIVATE: Sensitivity
SENSITIVITY_SECRET: Sensitivity

class Record(_message.Message):
    __slots__ = ("seq", "time_unix_nano", "prev_hash", "owner", "source", "erasable_commitment", "conflict", "spooled", "kind", "run", "trace_id", "span_id", "parent_span_id", "start_time_unix_nano", "end_time_unix_nano", "fact_id", "provenance", "dialect", "call", "reads", "writes", "retrieval", "decision", "taint", "gaps", "read_manifest", "subject", "intent", "no_intent", "after_the_fact", "ends_run", "otlp", "commit", "lease", "status", "context", "preloads", "spanless_calls", "log_start", "day_seal", "key_rotation", "manifest", "erasure", "prune", "access", "suspect", "review", "finding")
    SEQ_FIELD_NUMBER: _ClassVar[int]
    TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    PREV_HASH_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    ERASABLE_COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    CONFLICT_FIELD_NUMBER: _ClassVar[int]
    SPOOLED_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    START_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    END_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    FACT_ID_FIELD_NUMBER: _ClassVar[int]
    PROVENANCE_FIELD_NUMBER: _ClassVar[int]
    DIALECT_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    RETRIEVAL_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    TAINT_FIELD_NUMBER: _ClassVar[int]
    GAPS_FIELD_NUMBER: _ClassVar[int]
    READ_MANIFEST_FIELD_NUMBER: _ClassVar[int]
    SUBJECT_FIELD_NUMBER: _ClassVar[int]
    INTENT_FIELD_NUMBER: _ClassVar[int]
    NO_INTENT_FIELD_NUMBER: _ClassVar[int]
    AFTER_THE_FACT_FIELD_NUMBER: _ClassVar[int]
    ENDS_RUN_FIELD_NUMBER: _ClassVar[int]
    OTLP_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    PRELOADS_FIELD_NUMBER: _ClassVar[int]
    SPANLESS_CALLS_FIELD_NUMBER: _ClassVar[int]
    LOG_START_FIELD_NUMBER: _ClassVar[int]
    DAY_SEAL_FIELD_NUMBER: _ClassVar[int]
    KEY_ROTATION_FIELD_NUMBER: _ClassVar[int]
    MANIFEST_FIELD_NUMBER: _ClassVar[int]
    ERASURE_FIELD_NUMBER: _ClassVar[int]
    PRUNE_FIELD_NUMBER: _ClassVar[int]
    ACCESS_FIELD_NUMBER: _ClassVar[int]
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    REVIEW_FIELD_NUMBER: _ClassVar[int]
    FINDING_FIELD_NUMBER: _ClassVar[int]
    seq: int
    time_unix_nano: int
    prev_hash: bytes
    owner: str
    source: Source
    erasable_commitment: bytes
    conflict: bool
    spooled: bool
    kind: Kind
    run: str
    trace_id: bytes
    span_id: bytes
    parent_span_id: bytes
    start_time_unix_nano: int
    end_time_unix_nano: int
    fact_id: FactId
    provenance: Provenance
    dialect: Dialect
    call: Call
    reads: _containers.RepeatedCompositeFieldContainer[Access]
    writes: _containers.RepeatedCompositeFieldContainer[Access]
    retrieval: Retrieval
    decision: Decision
    taint: Taint
    gaps: _containers.RepeatedCompositeFieldContainer[Gap]
    read_manifest: str
    subject: Access
    intent: FactId
    no_intent: bool
    after_the_fact: bool
    ends_run: bool
    otlp: Otlp
    commit: Commit
    lease: Lease
    status: Status
    context: _containers.RepeatedCompositeFieldContainer[ContextItem]
    preloads: _containers.RepeatedCompositeFieldContainer[Preload]
    spanless_calls: _containers.RepeatedCompositeFieldContainer[SpanlessCall]
    log_start: LogStart
    day_seal: DaySeal
    key_rotation: KeyRotation
    manifest: ManifestSeal
    erasure: Erasure
    prune: Prune
    access: AccessEvent
    suspect: Suspect
    review: Review
    finding: Finding
    def __init__(self, seq: _Optional[int] = ..., time_unix_nano: _Optional[int] = ..., prev_hash: _Optional[bytes] = ..., owner: _Optional[str] = ..., source: _Optional[_Union[Source, _Mapping]] = ..., erasable_commitment: _Optional[bytes] = ..., conflict: bool = ..., spooled: bool = ..., kind: _Optional[_Union[Kind, str]] = ..., run: _Optional[str] = ..., trace_id: _Optional[bytes] = ..., span_id: _Optional[bytes] = ..., parent_span_id: _Optional[bytes] = ..., start_time_unix_nano: _Optional[int] = ..., end_time_unix_nano: _Optional[int] = ..., fact_id: _Optional[_Union[FactId, _Mapping]] = ..., provenance: _Optional[_Union[Provenance, _Mapping]] = ..., dialect: _Optional[_Union[Dialect, _Mapping]] = ..., call: _Optional[_Union[Call, _Mapping]] = ..., reads: _Optional[_Iterable[_Union[Access, _Mapping]]] = ..., writes: _Optional[_Iterable[_Union[Access, _Mapping]]] = ..., retrieval: _Optional[_Union[Retrieval, _Mapping]] = ..., decision: _Optional[_Union[Decision, _Mapping]] = ..., taint: _Optional[_Union[Taint, _Mapping]] = ..., gaps: _Optional[_Iterable[_Union[Gap, _Mapping]]] = ..., read_manifest: _Optional[str] = ..., subject: _Optional[_Union[Access, _Mapping]] = ..., intent: _Optional[_Union[FactId, _Mapping]] = ..., no_intent: bool = ..., after_the_fact: bool = ..., ends_run: bool = ..., otlp: _Optional[_Union[Otlp, _Mapping]] = ..., commit: _Optional[_Union[Commit, _Mapping]] = ..., lease: _Optional[_Union[Lease, _Mapping]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., context: _Optional[_Iterable[_Union[ContextItem, _Mapping]]] = ..., preloads: _Optional[_Iterable[_Union[Preload, _Mapping]]] = ..., spanless_calls: _Optional[_Iterable[_Union[SpanlessCall, _Mapping]]] = ..., log_start: _Optional[_Union[LogStart, _Mapping]] = ..., day_seal: _Optional[_Union[DaySeal, _Mapping]] = ..., key_rotation: _Optional[_Union[KeyRotation, _Mapping]] = ..., manifest: _Optional[_Union[ManifestSeal, _Mapping]] = ..., erasure: _Optional[_Union[Erasure, _Mapping]] = ..., prune: _Optional[_Union[Prune, _Mapping]] = ..., access: _Optional[_Union[AccessEvent, _Mapping]] = ..., suspect: _Optional[_Union[Suspect, _Mapping]] = ..., review: _Optional[_Union[Review, _Mapping]] = ..., finding: _Optional[_Union[Finding, _Mapping]] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ("token", "owner")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    token: str
    owner: str
    def __init__(self, token: _Optional[str] = ..., owner: _Optional[str] = ...) -> None: ...

class FactId(_message.Message):
    __slots__ = ("stream", "counter")
    STREAM_FIELD_NUMBER: _ClassVar[int]
    COUNTER_FIELD_NUMBER: _ClassVar[int]
    stream: bytes
    counter: int
    def __init__(self, stream: _Optional[bytes] = ..., counter: _Optional[int] = ...) -> None: ...

class Provenance(_message.Message):
    __slots__ = ("principal", "on_behalf_of", "lease", "purpose", "agent", "service", "conversation", "parent_run")
    PRINCIPAL_FIELD_NUMBER: _ClassVar[int]
    ON_BEHALF_OF_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    PURPOSE_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    CONVERSATION_FIELD_NUMBER: _ClassVar[int]
    PARENT_RUN_FIELD_NUMBER: _ClassVar[int]
    principal: str
    on_behalf_of: str
    lease: str
    purpose: str
    agent: str
    service: str
    conversation: Digest
    parent_run: str
    def __init__(self, principal: _Optional[str] = ..., on_behalf_of: _Optional[str] = ..., lease: _Optional[str] = ..., purpose: _Optional[str] = ..., agent: _Optional[str] = ..., service: _Optional[str] = ..., conversation: _Optional[_Union[Digest, _Mapping]] = ..., parent_run: _Optional[str] = ...) -> None: ...

class Dialect(_message.Message):
    __slots__ = ("name", "version")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    name: str
    version: int
    def __init__(self, name: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class Digest(_message.Message):
    __slots__ = ("sha256", "hmac", "key_id", "length")
    SHA256_FIELD_NUMBER: _ClassVar[int]
    HMAC_FIELD_NUMBER: _ClassVar[int]
    KEY_ID_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    sha256: bytes
    hmac: bytes
    key_id: str
    length: int
    def __init__(self, sha256: _Optional[bytes] = ..., hmac: _Optional[bytes] = ..., key_id: _Optional[str] = ..., length: _Optional[int] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("tool", "id", "effect", "effect_guessed", "result", "error_type", "arguments", "has_facts", "programs", "mention", "occurrence")
    class Effect(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        EFFECT_UNSPECIFIED: _ClassVar[Call.Effect]
        EFFECT_READ: _ClassVar[Call.Effect]
        EFFECT_CONSEQUENTIAL: _ClassVar[Call.Effect]
    EFFECT_UNSPECIFIED: Call.Effect
    EFFECT_READ: Call.Effect
    EFFECT_CONSEQUENTIAL: Call.Effect
    class Result(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        RESULT_UNKNOWN: _ClassVar[Call.Result]
        RESULT_OK: _ClassVar[Call.Result]
        RESULT_FAILED: _ClassVar[Call.Result]
        RESULT_REFUSED: _ClassVar[Call.Result]
        RESULT_AWAITING_APPROVAL: _ClassVar[Call.Result]
    RESULT_UNKNOWN: Call.Result
    RESULT_OK: Call.Result
    RESULT_FAILED: Call.Result
    RESULT_REFUSED: Call.Result
    RESULT_AWAITING_APPROVAL: Call.Result
    class Mention(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        MENTION_NONE: _ClassVar[Call.Mention]
        MENTION_ASKED: _ClassVar[Call.Mention]
        MENTION_ANSWERED: _ClassVar[Call.Mention]
        MENTION_HISTORY: _ClassVar[Call.Mention]
    MENTION_NONE: Call.Mention
    MENTION_ASKED: Call.Mention
    MENTION_ANSWERED: Call.Mention
    MENTION_HISTORY: Call.Mention
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    EFFECT_GUESSED_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    ERROR_TYPE_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    HAS_FACTS_FIELD_NUMBER: _ClassVar[int]
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    MENTION_FIELD_NUMBER: _ClassVar[int]
    OCCURRENCE_FIELD_NUMBER: _ClassVar[int]
    tool: str
    id: str
    effect: Call.Effect
    effect_guessed: bool
    result: Call.Result
    error_type: str
    arguments: Digest
    has_facts: bool
    programs: _containers.RepeatedScalarFieldContainer[str]
    mention: Call.Mention
    occurrence: int
    def __init__(self, tool: _Optional[str] = ..., id: _Optional[str] = ..., effect: _Optional[_Union[Call.Effect, str]] = ..., effect_guessed: bool = ..., result: _Optional[_Union[Call.Result, str]] = ..., error_type: _Optional[str] = ..., arguments: _Optional[_Union[Digest, _Mapping]] = ..., has_facts: bool = ..., programs: _Optional[_Iterable[str]] = ..., mention: _Optional[_Union[Call.Mention, str]] = ..., occurrence: _Optional[int] = ...) -> None: ...

class Access(_message.Message):
    __slots__ = ("path", "repo", "commit", "work_tree", "ranges", "sha256", "result_sha256", "origin", "external", "sensitivity", "identity", "time_unix_nano", "count", "size", "unhashed", "change", "renamed_from", "kept_sha256", "shown", "result_digest", "describes_tools", "lines", "moved_by_git", "server", "naming", "named", "read_by")
    class WorkTree(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        WORK_TREE_UNKNOWN: _ClassVar[Access.WorkTree]
        WORK_TREE_CLEAN: _ClassVar[Access.WorkTree]
        WORK_TREE_MODIFIED: _ClassVar[Access.WorkTree]
    WORK_TREE_UNKNOWN: Access.WorkTree
    WORK_TREE_CLEAN: Access.WorkTree
    WORK_TREE_MODIFIED: Access.WorkTree
    class Change(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CHANGE_WRITE: _ClassVar[Access.Change]
        CHANGE_REMOVE: _ClassVar[Access.Change]
        CHANGE_RENAME: _ClassVar[Access.Change]
    CHANGE_WRITE: Access.Change
    CHANGE_REMOVE: Access.Change
    CHANGE_RENAME: Access.Change
    class Naming(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        NAMING_NONE: _ClassVar[Access.Naming]
        NAMING_LOCATION: _ClassVar[Access.Naming]
        NAMING_ID: _ClassVar[Access.Naming]
        NAMING_KEY: _ClassVar[Access.Naming]
        NAMING_ENTITY: _ClassVar[Access.Naming]
    NAMING_NONE: Access.Naming
    NAMING_LOCATION: Access.Naming
    NAMING_ID: Access.Naming
    NAMING_KEY: Access.Naming
    NAMING_ENTITY: Access.Naming
    PATH_FIELD_NUMBER: _ClassVar[int]
    REPO_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    WORK_TREE_FIELD_NUMBER: _ClassVar[int]
    RANGES_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    RESULT_SHA256_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    EXTERNAL_FIELD_NUMBER: _ClassVar[int]
    SENSITIVITY_FIELD_NUMBER: _ClassVar[int]
    IDENTITY_FIELD_NUMBER: _ClassVar[int]
    TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    UNHASHED_FIELD_NUMBER: _ClassVar[int]
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    RENAMED_FROM_FIELD_NUMBER: _ClassVar[int]
    KEPT_SHA256_FIELD_NUMBER: _ClassVar[int]
    SHOWN_FIELD_NUMBER: _ClassVar[int]
    RESULT_DIGEST_FIELD_NUMBER: _ClassVar[int]
    DESCRIBES_TOOLS_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    MOVED_BY_GIT_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    NAMING_FIELD_NUMBER: _ClassVar[int]
    NAMED_FIELD_NUMBER: _ClassVar[int]
    READ_BY_FIELD_NUMBER: _ClassVar[int]
    path: str
    repo: str
    commit: str
    work_tree: Access.WorkTree
    ranges: _containers.RepeatedCompositeFieldContainer[Range]
    sha256: bytes
    result_sha256: bytes
    origin: Origin
    external: bool
    sensitivity: Sensitivity
    identity: Digest
    time_unix_nano: int
    count: int
    size: int
    unhashed: str
    change: Access.Change
    renamed_from: str
    kept_sha256: bytes
    shown: bool
    result_digest: Digest
    describes_tools: bool
    lines: AddedLines
    moved_by_git: bool
    server: str
    naming: Access.Naming
    named: bool
    read_by: _containers.RepeatedCompositeFieldContainer[SpanRef]
    def __init__(self, path: _Optional[str] = ..., repo: _Optional[str] = ..., commit: _Optional[str] = ..., work_tree: _Optional[_Union[Access.WorkTree, str]] = ..., ranges: _Optional[_Iterable[_Union[Range, _Mapping]]] = ..., sha256: _Optional[bytes] = ..., result_sha256: _Optional[bytes] = ..., origin: _Optional[_Union[Origin, str]] = ..., external: bool = ..., sensitivity: _Optional[_Union[Sensitivity, str]] = ..., identity: _Optional[_Union[Digest, _Mapping]] = ..., time_unix_nano: _Optional[int] = ..., count: _Optional[int] = ..., size: _Optional[int] = ..., unhashed: _Optional[str] = ..., change: _Optional[_Union[Access.Change, str]] = ..., renamed_from: _Optional[str] = ..., kept_sha256: _Optional[bytes] = ..., shown: bool = ..., result_digest: _Optional[_Union[Digest, _Mapping]] = ..., describes_tools: bool = ..., lines: _Optional[_Union[AddedLines, _Mapping]] = ..., moved_by_git: bool = ..., server: _Optional[str] = ..., naming: _Optional[_Union[Access.Naming, str]] = ..., named: bool = ..., read_by: _Optional[_Iterable[_Union[SpanRef, _Mapping]]] = ...) -> None: ...

class SpanRef(_message.Message):
    __slots__ = ("trace_id", "span_id")
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    trace_id: bytes
    span_id: bytes
    def __init__(self, trace_id: _Optional[bytes] = ..., span_id: _Optional[bytes] = ...) -> None: ...

class SpanlessCall(_message.Message):
    __slots__ = ("span_id", "tool", "start_time_unix_nano", "end_time_unix_nano", "error_type")
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    START_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    END_TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    ERROR_TYPE_FIELD_NUMBER: _ClassVar[int]
    span_id: bytes
    tool: str
    start_time_unix_nano: int
    end_time_unix_nano: int
    error_type: str
    def __init__(self, span_id: _Optional[bytes] = ..., tool: _Optional[str] = ..., start_time_unix_nano: _Optional[int] = ..., end_time_unix_nano: _Optional[int] = ..., error_type: _Optional[str] = ...) -> None: ...

class AddedLines(_message.Message):
    __slots__ = ("hunks", "maybe_older", "write", "maybe_more")
    HUNKS_FIELD_NUMBER: _ClassVar[int]
    MAYBE_OLDER_FIELD_NUMBER: _ClassVar[int]
    WRITE_FIELD_NUMBER: _ClassVar[int]
    MAYBE_MORE_FIELD_NUMBER: _ClassVar[int]
    hunks: _containers.RepeatedScalarFieldContainer[bytes]
    maybe_older: bool
    write: int
    maybe_more: bool
    def __init__(self, hunks: _Optional[_Iterable[bytes]] = ..., maybe_older: bool = ..., write: _Optional[int] = ..., maybe_more: bool = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("unit", "start", "end")
    class Unit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNIT_LINE: _ClassVar[Range.Unit]
        UNIT_BYTE: _ClassVar[Range.Unit]
    UNIT_LINE: Range.Unit
    UNIT_BYTE: Range.Unit
    UNIT_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    unit: Range.Unit
    start: int
    end: int
    def __init__(self, unit: _Optional[_Union[Range.Unit, str]] = ..., start: _Optional[int] = ..., end: _Optional[int] = ...) -> None: ...

class ContextItem(_message.Message):
    __slots__ = ("role", "digest", "sources")
    ROLE_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    role: str
    digest: Digest
    sources: _containers.RepeatedCompositeFieldContainer[Access]
    def __init__(self, role: _Optional[str] = ..., digest: _Optional[_Union[Digest, _Mapping]] = ..., sources: _Optional[_Iterable[_Union[Access, _Mapping]]] = ...) -> None: ...

class Preload(_message.Message):
    __slots__ = ("id", "files")
    ID_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    id: bytes
    files: _containers.RepeatedCompositeFieldContainer[Access]
    def __init__(self, id: _Optional[bytes] = ..., files: _Optional[_Iterable[_Union[Access, _Mapping]]] = ...) -> None: ...

class Retrieval(_message.Message):
    __slots__ = ("operation", "source", "scope", "class_name", "result_count", "hits")
    class Operation(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        OPERATION_SEARCH: _ClassVar[Retrieval.Operation]
        OPERATION_RECALL: _ClassVar[Retrieval.Operation]
        OPERATION_OPEN: _ClassVar[Retrieval.Operation]
    OPERATION_SEARCH: Retrieval.Operation
    OPERATION_RECALL: Retrieval.Operation
    OPERATION_OPEN: Retrieval.Operation
    class Hit(_message.Message):
        __slots__ = ("id", "score", "class_name")
        ID_FIELD_NUMBER: _ClassVar[int]
        SCORE_FIELD_NUMBER: _ClassVar[int]
        CLASS_NAME_FIELD_NUMBER: _ClassVar[int]
        id: str
        score: float
        class_name: str
        def __init__(self, id: _Optional[str] = ..., score: _Optional[float] = ..., class_name: _Optional[str] = ...) -> None: ...
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    CLASS_NAME_FIELD_NUMBER: _ClassVar[int]
    RESULT_COUNT_FIELD_NUMBER: _ClassVar[int]
    HITS_FIELD_NUMBER: _ClassVar[int]
    operation: Retrieval.Operation
    source: str
    scope: str
    class_name: str
    result_count: int
    hits: _containers.RepeatedCompositeFieldContainer[Retrieval.Hit]
    def __init__(self, operation: _Optional[_Union[Retrieval.Operation, str]] = ..., source: _Optional[str] = ..., scope: _Optional[str] = ..., class_name: _Optional[str] = ..., result_count: _Optional[int] = ..., hits: _Optional[_Iterable[_Union[Retrieval.Hit, _Mapping]]] = ...) -> None: ...

class Decision(_message.Message):
    __slots__ = ("gate", "effect", "rule", "by", "action")
    GATE_FIELD_NUMBER: _ClassVar[int]
    EFFECT_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    BY_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    gate: str
    effect: str
    rule: str
    by: str
    action: str
    def __init__(self, gate: _Optional[str] = ..., effect: _Optional[str] = ..., rule: _Optional[str] = ..., by: _Optional[str] = ..., action: _Optional[str] = ...) -> None: ...

class Taint(_message.Message):
    __slots__ = ("external", "sensitivity")
    EXTERNAL_FIELD_NUMBER: _ClassVar[int]
    SENSITIVITY_FIELD_NUMBER: _ClassVar[int]
    external: bool
    sensitivity: Sensitivity
    def __init__(self, external: bool = ..., sensitivity: _Optional[_Union[Sensitivity, str]] = ...) -> None: ...

class Gap(_message.Message):
    __slots__ = ("reason", "detail", "time_unix_nano", "scope", "within", "folder")
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        REASON_UNSPECIFIED: _ClassVar[Gap.Reason]
        REASON_SUBPROCESS: _ClassVar[Gap.Reason]
        REASON_NO_ARGUMENTS: _ClassVar[Gap.Reason]
        REASON_DROPPED_ATTRIBUTES: _ClassVar[Gap.Reason]
        REASON_TRUNCATED: _ClassVar[Gap.Reason]
        REASON_LOST_FACTS: _ClassVar[Gap.Reason]
        REASON_PRUNED: _ClassVar[Gap.Reason]
        REASON_UNOBSERVED: _ClassVar[Gap.Reason]
        REASON_UNFINISHED: _ClassVar[Gap.Reason]
    REASON_UNSPECIFIED: Gap.Reason
    REASON_SUBPROCESS: Gap.Reason
    REASON_NO_ARGUMENTS: Gap.Reason
    REASON_DROPPED_ATTRIBUTES: Gap.Reason
    REASON_TRUNCATED: Gap.Reason
    REASON_LOST_FACTS: Gap.Reason
    REASON_PRUNED: Gap.Reason
    REASON_UNOBSERVED: Gap.Reason
    REASON_UNFINISHED: Gap.Reason
    class Scope(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        SCOPE_ANYTHING: _ClassVar[Gap.Scope]
        SCOPE_REPOSITORY: _ClassVar[Gap.Scope]
        SCOPE_OUTSIDE: _ClassVar[Gap.Scope]
        SCOPE_NETWORK: _ClassVar[Gap.Scope]
        SCOPE_HOST: _ClassVar[Gap.Scope]
    SCOPE_ANYTHING: Gap.Scope
    SCOPE_REPOSITORY: Gap.Scope
    SCOPE_OUTSIDE: Gap.Scope
    SCOPE_NETWORK: Gap.Scope
    SCOPE_HOST: Gap.Scope
    REASON_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FIELD_NUMBER: _ClassVar[int]
    FOLDER_FIELD_NUMBER: _ClassVar[int]
    reason: Gap.Reason
    detail: str
    time_unix_nano: int
    scope: Gap.Scope
    within: str
    folder: str
    def __init__(self, reason: _Optional[_Union[Gap.Reason, str]] = ..., detail: _Optional[str] = ..., time_unix_nano: _Optional[int] = ..., scope: _Optional[_Union[Gap.Scope, str]] = ..., within: _Optional[str] = ..., folder: _Optional[str] = ...) -> None: ...

class Otlp(_message.Message):
    __slots__ = ("resource", "scope", "resource_schema_url", "scope_schema_url", "span", "log")
    RESOURCE_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    RESOURCE_SCHEMA_URL_FIELD_NUMBER: _ClassVar[int]
    SCOPE_SCHEMA_URL_FIELD_NUMBER: _ClassVar[int]
    SPAN_FIELD_NUMBER: _ClassVar[int]
    LOG_FIELD_NUMBER: _ClassVar[int]
    resource: bytes
    scope: bytes
    resource_schema_url: str
    scope_schema_url: str
    span: bytes
    log: bytes
    def __init__(self, resource: _Optional[bytes] = ..., scope: _Optional[bytes] = ..., resource_schema_url: _Optional[str] = ..., scope_schema_url: _Optional[str] = ..., span: _Optional[bytes] = ..., log: _Optional[bytes] = ...) -> None: ...

class Commit(_message.Message):
    __slots__ = ("id", "repo", "patch_id", "parents", "rewrites")
    ID_FIELD_NUMBER: _ClassVar[int]
    REPO_FIELD_NUMBER: _ClassVar[int]
    PATCH_ID_FIELD_NUMBER: _ClassVar[int]
    PARENTS_FIELD_NUMBER: _ClassVar[int]
    REWRITES_FIELD_NUMBER: _ClassVar[int]
    id: str
    repo: str
    patch_id: str
    parents: _containers.RepeatedScalarFieldContainer[str]
    rewrites: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[str] = ..., repo: _Optional[str] = ..., patch_id: _Optional[str] = ..., parents: _Optional[_Iterable[str]] = ..., rewrites: _Optional[_Iterable[str]] = ...) -> None: ...

class Lease(_message.Message):
    __slots__ = ("id", "scope", "expires_unix_nano")
    ID_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    id: str
    scope: str
    expires_unix_nano: int
    def __init__(self, id: _Optional[str] = ..., scope: _Optional[str] = ..., expires_unix_nano: _Optional[int] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ("id", "source", "event_type", "severity", "agent", "actor", "task_id", "tags", "dedupe_key")
    ID_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    EVENT_TYPE_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    ACTOR_FIELD_NUMBER: _ClassVar[int]
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    DEDUPE_KEY_FIELD_NUMBER: _ClassVar[int]
    id: str
    source: str
    event_type: str
    severity: str
    agent: str
    actor: str
    task_id: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    dedupe_key: Digest
    def __init__(self, id: _Optional[str] = ..., source: _Optional[str] = ..., event_type: _Optional[str] = ..., severity: _Optional[str] = ..., agent: _Optional[str] = ..., actor: _Optional[str] = ..., task_id: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ..., dedupe_key: _Optional[_Union[Digest, _Mapping]] = ...) -> None: ...

class LogStart(_message.Message):
    __slots__ = ("format_version", "origin", "verifier_key", "digest_key_id")
    FORMAT_VERSION_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    VERIFIER_KEY_FIELD_NUMBER: _ClassVar[int]
    DIGEST_KEY_ID_FIELD_NUMBER: _ClassVar[int]
    format_version: int
    origin: str
    verifier_key: str
    digest_key_id: str
    def __init__(self, format_version: _Optional[int] = ..., origin: _Optional[str] = ..., verifier_key: _Optional[str] = ..., digest_key_id: _Optional[str] = ...) -> None: ...

class DaySeal(_message.Message):
    __slots__ = ("day", "first_seq", "root_hash", "next_day")
    DAY_FIELD_NUMBER: _ClassVar[int]
    FIRST_SEQ_FIELD_NUMBER: _ClassVar[int]
    ROOT_HASH_FIELD_NUMBER: _ClassVar[int]
    NEXT_DAY_FIELD_NUMBER: _ClassVar[int]
    day: str
    first_seq: int
    root_hash: bytes
    next_day: str
    def __init__(self, day: _Optional[str] = ..., first_seq: _Optional[int] = ..., root_hash: _Optional[bytes] = ..., next_day: _Optional[str] = ...) -> None: ...

class KeyRotation(_message.Message):
    __slots__ = ("old_verifier_key", "new_verifier_key", "endorsement")
    OLD_VERIFIER_KEY_FIELD_NUMBER: _ClassVar[int]
    NEW_VERIFIER_KEY_FIELD_NUMBER: _ClassVar[int]
    ENDORSEMENT_FIELD_NUMBER: _ClassVar[int]
    old_verifier_key: str
    new_verifier_key: str
    endorsement: str
    def __init__(self, old_verifier_key: _Optional[str] = ..., new_verifier_key: _Optional[str] = ..., endorsement: _Optional[str] = ...) -> None: ...

class ManifestSeal(_message.Message):
    __slots__ = ("entries", "records", "records_sha256", "complete", "fed_by")
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    RECORDS_SHA256_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    FED_BY_FIELD_NUMBER: _ClassVar[int]
    entries: int
    records: int
    records_sha256: bytes
    complete: bool
    fed_by: _containers.RepeatedCompositeFieldContainer[SeqRanges]
    def __init__(self, entries: _Optional[int] = ..., records: _Optional[int] = ..., records_sha256: _Optional[bytes] = ..., complete: bool = ..., fed_by: _Optional[_Iterable[_Union[SeqRanges, _Mapping]]] = ...) -> None: ...

class Erasure(_message.Message):
    __slots__ = ("selector", "value", "erased")
    SELECTOR_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    ERASED_FIELD_NUMBER: _ClassVar[int]
    selector: str
    value: str
    erased: _containers.RepeatedCompositeFieldContainer[SeqRanges]
    def __init__(self, selector: _Optional[str] = ..., value: _Optional[str] = ..., erased: _Optional[_Iterable[_Union[SeqRanges, _Mapping]]] = ...) -> None: ...

class Prune(_message.Message):
    __slots__ = ("before_day", "before_seq")
    BEFORE_DAY_FIELD_NUMBER: _ClassVar[int]
    BEFORE_SEQ_FIELD_NUMBER: _ClassVar[int]
    before_day: str
    before_seq: int
    def __init__(self, before_day: _Optional[str] = ..., before_seq: _Optional[int] = ...) -> None: ...

class AccessEvent(_message.Message):
    __slots__ = ("action", "target", "role", "owner", "expires_unix_nano", "delegates", "detail")
    ACTION_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    DELEGATES_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    action: str
    target: str
    role: str
    owner: str
    expires_unix_nano: int
    delegates: bool
    detail: str
    def __init__(self, action: _Optional[str] = ..., target: _Optional[str] = ..., role: _Optional[str] = ..., owner: _Optional[str] = ..., expires_unix_nano: _Optional[int] = ..., delegates: bool = ..., detail: _Optional[str] = ...) -> None: ...

class Suspect(_message.Message):
    __slots__ = ("marked_unix_nano", "target", "patterns", "removed")
    MARKED_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    PATTERNS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    marked_unix_nano: int
    target: str
    patterns: _containers.RepeatedCompositeFieldContainer[SourcePattern]
    removed: bool
    def __init__(self, marked_unix_nano: _Optional[int] = ..., target: _Optional[str] = ..., patterns: _Optional[_Iterable[_Union[SourcePattern, _Mapping]]] = ..., removed: bool = ...) -> None: ...

class SourcePattern(_message.Message):
    __slots__ = ("fit", "name", "repos", "identities", "sha256")
    class Fit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        FIT_WHOLE: _ClassVar[SourcePattern.Fit]
        FIT_START: _ClassVar[SourcePattern.Fit]
        FIT_IDENTITY: _ClassVar[SourcePattern.Fit]
        FIT_TRACKED: _ClassVar[SourcePattern.Fit]
        FIT_CONTENT: _ClassVar[SourcePattern.Fit]
    FIT_WHOLE: SourcePattern.Fit
    FIT_START: SourcePattern.Fit
    FIT_IDENTITY: SourcePattern.Fit
    FIT_TRACKED: SourcePattern.Fit
    FIT_CONTENT: SourcePattern.Fit
    FIT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REPOS_FIELD_NUMBER: _ClassVar[int]
    IDENTITIES_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    fit: SourcePattern.Fit
    name: str
    repos: _containers.RepeatedScalarFieldContainer[str]
    identities: _containers.RepeatedScalarFieldContainer[bytes]
    sha256: bytes
    def __init__(self, fit: _Optional[_Union[SourcePattern.Fit, str]] = ..., name: _Optional[str] = ..., repos: _Optional[_Iterable[str]] = ..., identities: _Optional[_Iterable[bytes]] = ..., sha256: _Optional[bytes] = ...) -> None: ...

class Review(_message.Message):
    __slots__ = ("made_unix_nano", "until_unix_nano", "sha256", "path", "withdrawn")
    MADE_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    UNTIL_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    SHA256_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    WITHDRAWN_FIELD_NUMBER: _ClassVar[int]
    made_unix_nano: int
    until_unix_nano: int
    sha256: bytes
    path: str
    withdrawn: bool
    def __init__(self, made_unix_nano: _Optional[int] = ..., until_unix_nano: _Optional[int] = ..., sha256: _Optional[bytes] = ..., path: _Optional[str] = ..., withdrawn: bool = ...) -> None: ...

class Finding(_message.Message):
    __slots__ = ("id", "rule", "severity", "sources", "secret", "action", "suspect_unix_nano", "rests_on_unix_nano", "link", "runs", "summed_up_in")
    ID_FIELD_NUMBER: _ClassVar[int]
    RULE_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    SUSPECT_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    RESTS_ON_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    LINK_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    SUMMED_UP_IN_FIELD_NUMBER: _ClassVar[int]
    id: str
    rule: str
    severity: str
    sources: _containers.RepeatedScalarFieldContainer[str]
    secret: str
    action: str
    suspect_unix_nano: int
    rests_on_unix_nano: int
    link: str
    runs: int
    summed_up_in: str
    def __init__(self, id: _Optional[str] = ..., rule: _Optional[str] = ..., severity: _Optional[str] = ..., sources: _Optional[_Iterable[str]] = ..., secret: _Optional[str] = ..., action: _Optional[str] = ..., suspect_unix_nano: _Optional[int] = ..., rests_on_unix_nano: _Optional[int] = ..., link: _Optional[str] = ..., runs: _Optional[int] = ..., summed_up_in: _Optional[str] = ...) -> None: ...

class SeqRanges(_message.Message):
    __slots__ = ("log", "bounds")
    LOG_FIELD_NUMBER: _ClassVar[int]
    BOUNDS_FIELD_NUMBER: _ClassVar[int]
    log: str
    bounds: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, log: _Optional[str] = ..., bounds: _Optional[_Iterable[int]] = ...) -> None: ...

class Erasable(_message.Message):
    __slots__ = ("salt", "query", "hit_titles", "names", "summary", "metadata_json", "payload_json", "content", "lines")
    class Text(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SALT_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    HIT_TITLES_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    METADATA_JSON_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_JSON_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    salt: bytes
    query: str
    hit_titles: _containers.RepeatedScalarFieldContainer[str]
    names: _containers.RepeatedCompositeFieldContainer[Erasable.Text]
    summary: str
    metadata_json: str
    payload_json: str
    content: _containers.RepeatedCompositeFieldContainer[Erasable.Text]
    lines: _containers.RepeatedCompositeFieldContainer[AddedLines]
    def __init__(self, salt: _Optional[bytes] = ..., query: _Optional[str] = ..., hit_titles: _Optional[_Iterable[str]] = ..., names: _Optional[_Iterable[_Union[Erasable.Text, _Mapping]]] = ..., summary: _Optional[str] = ..., metadata_json: _Optional[str] = ..., payload_json: _Optional[str] = ..., content: _Optional[_Iterable[_Union[Erasable.Text, _Mapping]]] = ..., lines: _Optional[_Iterable[_Union[AddedLines, _Mapping]]] = ...) -> None: ...

class FactBatch(_message.Message):
    __slots__ = ("facts",)
    FACTS_FIELD_NUMBER: _ClassVar[int]
    facts: _containers.RepeatedCompositeFieldContainer[Fact]
    def __init__(self, facts: _Optional[_Iterable[_Union[Fact, _Mapping]]] = ...) -> None: ...

class Fact(_message.Message):
    __slots__ = ("record", "erasable")
    RECORD_FIELD_NUMBER: _ClassVar[int]
    ERASABLE_FIELD_NUMBER: _ClassVar[int]
    record: Record
    erasable: Erasable
    def __init__(self, record: _Optional[_Union[Record, _Mapping]] = ..., erasable: _Optional[_Union[Erasable, _Mapping]] = ...) -> None: ...

class FactReceipts(_message.Message):
    __slots__ = ("receipts", "refusals")
    class Receipt(_message.Message):
        __slots__ = ("fact_id", "log", "seq", "hash", "duplicate")
        FACT_ID_FIELD_NUMBER: _ClassVar[int]
        LOG_FIELD_NUMBER: _ClassVar[int]
        SEQ_FIELD_NUMBER: _ClassVar[int]
        HASH_FIELD_NUMBER: _ClassVar[int]
        DUPLICATE_FIELD_NUMBER: _ClassVar[int]
        fact_id: FactId
        log: str
        seq: int
        hash: bytes
        duplicate: bool
        def __init__(self, fact_id: _Optional[_Union[FactId, _Mapping]] = ..., log: _Optional[str] = ..., seq: _Optional[int] = ..., hash: _Optional[bytes] = ..., duplicate: bool = ...) -> None: ...
    class Refusal(_message.Message):
        __slots__ = ("fact_id", "reason")
        FACT_ID_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        fact_id: FactId
        reason: str
        def __init__(self, fact_id: _Optional[_Union[FactId, _Mapping]] = ..., reason: _Optional[str] = ...) -> None: ...
    RECEIPTS_FIELD_NUMBER: _ClassVar[int]
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    receipts: _containers.RepeatedCompositeFieldContainer[FactReceipts.Receipt]
    refusals: _containers.RepeatedCompositeFieldContainer[FactReceipts.Refusal]
    def __init__(self, receipts: _Optional[_Iterable[_Union[FactReceipts.Receipt, _Mapping]]] = ..., refusals: _Optional[_Iterable[_Union[FactReceipts.Refusal, _Mapping]]] = ...) -> None: ...
