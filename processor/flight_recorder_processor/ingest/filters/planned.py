"""Puts a call's plan into its record: masked, keyed, and with the operator's trust."""

from flight_recorder_processor.privacy.policy import Privacy
from flight_recorder_proto.record_pb2 import ORIGIN_DECLARED, ORIGIN_INFERRED, Access, Record
from flight_recorder_proto.resources import WEB_SCHEMES, is_url, split_name
from flight_recorder_proto.tools.plans import Plan
from flight_recorder_proto.tools.profiles import Profile
from flight_recorder_proto.vocabulary.sensitivity import sensitivity_named


def add_plan(record: Record, plan: Plan, profile: Profile, privacy: Privacy, *, remote: bool) -> None:
    rule = profile.rule
    for planned in plan.reads:
        read = record.reads.add(origin=ORIGIN_INFERRED, ranges=planned.ranges)
        _name(read, planned.name, profile, privacy)
        if rule.external is not None:
            read.external = rule.external
        elif planned.external or remote or read.path.startswith(WEB_SCHEMES):
            read.external = not privacy.is_trusted(read.path)
        if rule.sensitivity:
            read.sensitivity = sensitivity_named(rule.sensitivity)
    for name in rule.reads or ():
        read = record.reads.add(origin=ORIGIN_DECLARED, sensitivity=sensitivity_named(rule.sensitivity))
        privacy.name_resource(read, name)
        is_web = read.path.startswith(WEB_SCHEMES) and not privacy.is_trusted(read.path)
        read.external = is_web if rule.external is None else rule.external
    for change in plan.writes:
        write = record.writes.add(origin=ORIGIN_INFERRED)
        _name(write, change.name, profile, privacy)
        change.describe(write)
        if old := change.renamed_from:
            write.renamed_from = privacy.identifier(old if is_url(old) else split_name(old, is_file=True)[0])
    for reason in plan.gaps:
        record.gaps.add(reason=reason, detail=profile.name)


def _name(access: Access, name: str, profile: Profile, privacy: Privacy) -> None:
    if ("?" in name or "@" in name) and not is_url(name.strip()):
        # An HTTP tool's `/users?name=…`, or a database's `user:password@host/db`.
        name, whole = split_name(name, privacy.settings.keep_query_keys, is_file=profile.of_files)
        if whole:
            access.identity.CopyFrom(privacy.key.digest("identity", whole))
    privacy.name_resource(access, name)
