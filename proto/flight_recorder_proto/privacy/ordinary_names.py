"""Tells a name that only begins like a key, such as `sk-hynix-earnings-2026`, from a key."""

import re

_MAX_LENGTH = 200
_MIN_VOWEL_SHARE = 0.28

# The prefixes that are also words, or the ends of words: ri(sk-or-)reward, kot(lin_api_), monk(eyJ)ump.
_PREFIX = re.compile(
    r"sk-|[sr]k_(?:live|test)_|(?:gsk|hf|npm|r8|sbp|gh[pousr]|github_pat|lin_api)_|(?:xai|pplx|nvapi|tvly)-"
    r"|(?:SG|hv[sb])\.|ey(?=J)|(?=A[KS]IA)"
)
_AWS_KEY_ID = re.compile(r"A[KS]IA[A-Z2-7]{16}(?![A-Z0-9]).*")
# Gateways let people choose their own key: `sk-my-team-master-key`.
_CHOSEN_KEY = re.compile(r"(?i)sk-.*(?:secret(?!a)|passw|(?:key|token)[-_\d]*$)")
# Atomic, so that a long run of words cannot make the match backtrack.
_CAPITALISED = r"(?>(?=[AEIOU]|[A-Z][a-z]{0,3}[aeiouy])[A-Z][a-z]{2,14}|To|Of|In|On|By|2(?=[A-Z]))"
_WORD = re.compile(
    rf"(?:[a-z]{{1,20}}|[A-Z]{{1,24}}|[a-z]{{0,12}}{_CAPITALISED}*(?:[A-Z]{{2,4}}{_CAPITALISED}*)?)\d{{0,4}}"
    r"|\d{1,8}|[A-Za-z]{0,3}\d{1,4}[A-Za-z]{1,2}\d?"
)
_AFTER_BEARER = re.compile(
    r"(?i)(?:auth|tokens?|authenticat[a-z]+|authori[sz]ation|securit(?:y|ies)|instruments?|certificates?"
    r"|credentials?|bonds?|shares?|schemes?|headers?)(?:\.[a-z]{1,4}|\.)?"
)


def is_ordinary_name(text: str) -> bool:
    """For text that has a key's prefix and length: whether the rest reads as words."""
    prefix = _PREFIX.match(text)
    if not prefix or len(text) > _MAX_LENGTH or _AWS_KEY_ID.fullmatch(text) or _CHOSEN_KEY.match(text):
        return False
    rest = text[prefix.end() :]
    words = re.findall(r"[^-_.]+", rest)
    if not all(map(_WORD.fullmatch, words)):
        return False
    if (
        len(words) >= 3
        and sum(len(word) > 3 and word.isalpha() and word[1:].islower() for word in words) >= 2
    ):
        return True
    # Random letters fall into capitalised runs now and then, but seldom with a language's share of vowels.
    letters = re.findall("[a-z]", rest.lower())
    return sum(letter in "aeiou" for letter in letters) > _MIN_VOWEL_SHARE * len(letters)


def is_prose_after_bearer(text: str) -> bool:
    """As in `bearer authentication.md`. Other words are masked: people choose tokens such as `letmein`."""
    return _AFTER_BEARER.fullmatch(text) is not None
