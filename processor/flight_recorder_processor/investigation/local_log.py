"""Answers questions from a store that this process opens, as `remote` does from a recorder."""

from flight_recorder_processor.base.callers import OPERATOR, Caller
from flight_recorder_processor.config.loading import Config
from flight_recorder_processor.provenance.check_answers import SignedLog
from flight_recorder_processor.provenance.queries.registry import AnswerType, Query
from flight_recorder_processor.provenance.questions import QuestionType
from flight_recorder_processor.provenance.targets.people import recorded_owner
from flight_recorder_processor.store.digest_keys import digest_key_if_there
from flight_recorder_processor.store.opening import open_store
from flight_recorder_processor.store.snapshot import Snapshot


class LocalLog:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._store = open_store(config)
        self._digest_key = digest_key_if_there(config, self._store)

    def ask(
        self, query: Query[QuestionType, AnswerType], question: QuestionType, caller: Caller = OPERATOR
    ) -> AnswerType:
        return query.answer(Snapshot(self._store, caller), question, self._digest_key)

    def signed_logs(self) -> list[SignedLog]:
        """As `flight-recorder checkpoint` gives them, so no server need be running."""
        from flight_recorder_processor.writing.checkpoints import current_checkpoint

        logs = []
        for log, size in Snapshot(self._store).sizes.items():
            signed = current_checkpoint(self._store, log, self.config.data)
            logs.append(
                SignedLog(log=log.origin, size=size, signed_size=signed.size, checkpoint=str(signed.note))
            )
        return logs

    def owner_named(self, person: str) -> str:
        return recorded_owner(Snapshot(self._store), person, self._digest_key) or person

    def close(self) -> None:
        self._store.close()
