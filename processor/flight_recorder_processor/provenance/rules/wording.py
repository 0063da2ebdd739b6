"""How grave each rule is, and what it means."""

SEVERITIES = {
    "suspect": "high",
    "secret_exposure": "high",
    "rule_of_two": "medium",
    "unapproved": "medium",
    "no_intent": "medium",
    "external": "low",
    "incomplete": "low",
}

MEANINGS = {
    "suspect": "was reached by a suspect source",
    "secret_exposure": "acted after seeing external content and reading a secret",
    "rule_of_two": "acted on external input with access to private data",
    "unapproved": "acted with no recorded approval",
    "no_intent": "wrote with no recorded intent",
    "external": "acted after reading external content",
    "incomplete": "acted with gaps in the record of what it read",
}
"""Each follows the name of a run."""
