"""A history in which people also mark suspects and review things."""

from flight_recorder_processor.base.callers import OPERATOR
from flight_recorder_processor.evidence.verify.summary_check import check_summaries
from flight_recorder_processor.findings import responding
from flight_recorder_processor.findings.raising import raising_summariser
from flight_recorder_processor.findings.requests import ReviewRequest, SuspectRequest
from flight_recorder_processor.ledger.findings import Findings
from flight_recorder_processor.provenance.queries import registry
from tests.support.histories import History, sha


class Incident(History):
    def summarise(self):
        self.recorder.writer.indexer.catch_up()
        raising_summariser(self.recorder).catch_up()

    def suspect(self, target, **fields):
        request = SuspectRequest(target=target, by="sam", **fields)
        return responding.add_suspect(self.recorder, OPERATOR, request).suspects[0]

    def clear(self, target):
        responding.remove_suspect(self.recorder, OPERATOR, SuspectRequest(target=target))

    def review(self, target="", content=None, **fields):
        request = ReviewRequest(target=target or f"sha256:{sha(content).hex()}", by="sam", **fields)
        return responding.review(self.recorder, OPERATOR, request)

    def findings(self, **fields):
        self.summarise()
        return self.ask(registry.FINDINGS, **fields).findings

    def states(self):
        return {finding.run: finding.state for finding in self.findings(all=True)}

    def flagged(self, **fields):
        """The runs with the flag `suspect`, which the filter and the listing must agree on."""
        listed = {run.run for run in self.runs(limit=1000, **fields).runs if "suspect" in run.flags}
        assert {run.run for run in self.runs(flag="suspect", limit=1000, **fields).runs} == listed
        return listed

    def check_index(self):
        self.summarise()
        check_summaries(self.recorder.store, problems := Findings())
        assert problems == Findings()
