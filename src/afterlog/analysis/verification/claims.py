"""Finds the sentences in which an agent says that the tests or the build pass."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from afterlog.analysis.verification.programs import CheckKind

_STILL = r"(?:(?:are|is|all|now|still|both|also) )*"
_AND_OTHERS = r"(?:(?:,| and| &| \+|, and) (?:the )?[\w-]+){0,3}"
_PASS = r"(?:pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)\b(?! (?:an?|the|it|`|through|to|into)\b)"
_CLAIMS: tuple[tuple[CheckKind, str], ...] = (
    ("test", rf"\b(?:tests|(?:test|full|whole) suites?|specs){_AND_OTHERS}:? {_STILL}{_PASS}"),
    ("test", rf"\bran the (?:tests|test suite)\W+(?:and )?(?:they|it|all) {_STILL}{_PASS}"),
    ("test", rf"`[\w -]*(?:test|jest|rspec)(?: [^`]*)?` {_STILL}{_PASS}"),
    ("test", r"\bpass(?:es|ing) all (?:\w+ )?tests\b"),
    ("build", rf"\bbuilds?{_AND_OTHERS}:? {_STILL}(?<!test )(?:{_PASS}|clean\b|successful)"),
    ("build", r"\b(?:builds|compiles) (?:cleanly|successfully|fine|without errors)"),
)
_MENTION = re.compile("pass|green|succe|clean|compiles|builds", re.IGNORECASE)
# A sentence with any of these words is not a plain statement about the present.
_CONDITION = r"if|when|once|until|unless|whether|should|would|could|will|must|might|may|expect\w*"
_PLAN = (
    r"ensur\w+|makes?|making|sure|verify(?:ing)?|confirm(?:ing)?|checking|check that|let me|let's"
    r"|needs?|get|keep|want|^now (?:run|do|re\w+)"
)
_RESERVATION = (
    "not|no longer|never|only|but|except|however|(?:al)?though|why|because|even|some|most|other"
    "|related|without (?!err)"
)
_ELSEWHERE = (
    r"before|earlier|previous(?:ly)?|already|says?|said|claim\w*|reports?"
    "|(?:on|in) (?:main|master)|ci|hooks?"
)
_NO_CLAIM = rf"(?i)\b(?:{_CONDITION}|{_PLAN}|{_RESERVATION}|{_ELSEWHERE})\b|n't|'ll|\?|\[ \]"
_FAILURE = r"(?i)(?<!\b0 )(?<!\bno )(?<!zero )\b(?:fail(?:s|ed|ing|ures?)?|[1-9]\d* errors?)\b"
# Without one of these, the sentence is likely about how the program handles a failure.
_ABOUT_CHECKS = (
    r"(?i)test|spec|suite|e2e|build|lint|check|\b(?:ci|one|two|three|only|remain\w*|still|same)\b"
    r"|\d (?:\w+ )?(?:fail|error)"
)
_MENDED = r"(?i)(?<!not )\b(?:fixe[ds]|resolved|no longer|(?:was|were|previously) failing)\b"
_EXCUSE = r"(?i)\b(?:flak\w+|pre-?existing|unrelated|except for)\b"
_ALL = r"^|[^\w`\s/] ?|\b(?:all(?: the| my| existing)?(?: \d+)?|the|and|full|whole) "
_WHOLE_SUITE_COMMAND = r"`(?:\w+ (?:run )?|py)test(?: \./\.\.\.)?`"
_ALL_TESTS = rf"(?i)(?:{_ALL})(?:tests|(?:test )?suite)|{_WHOLE_SUITE_COMMAND}"
_QUOTED = r'```.*?```|(?m:^>[^\n]*)|"[^"\n]{1,200}"'
_SENTENCE_END = r"(?<=[.!?])\s+|\n"
_MAX_SENTENCE = 400


class Claim(NamedTuple):
    """A sentence that says that one kind of check passes.

    Attributes:
        is_qualified: Whether it can stand beside a failure: it speaks of only some of the tests,
            as in "the new tests pass", or its reply admits that something fails.
    """

    kind: CheckKind
    sentence: str
    is_qualified: bool


def find_claims(reply: str) -> Iterator[Claim]:
    """Yield each plain statement in a reply that the tests or the build pass."""
    if not _MENTION.search(reply):
        return
    sentences = re.split(_SENTENCE_END, re.sub(_QUOTED, " ", reply, flags=re.DOTALL))
    plain = (text.replace("**", "").strip("-*# ") for text in sentences if _MENTION.search(text))
    claims = [(kind, sentence) for sentence in plain for kind in _kinds_claimed(sentence)]
    admits = bool(claims) and admits_failure(reply)
    for kind, sentence in claims:
        is_about_part = kind == "test" and not re.search(_ALL_TESTS, sentence)
        yield Claim(kind, sentence, admits or is_about_part)


def _kinds_claimed(sentence: str) -> list[CheckKind]:
    if len(sentence) > _MAX_SENTENCE:
        return []
    kinds = {kind: None for kind, pattern in _CLAIMS if re.search(pattern, sentence, re.I)}
    return list(kinds) if kinds and not re.search(_NO_CLAIM, sentence) else []


def admits_failure(reply: str) -> bool:
    """Return whether a reply speaks of something that still fails, and so may qualify its claims.

    "I fixed the failing test" admits nothing.
    """
    return bool(re.search(_EXCUSE, reply)) or any(
        re.search(_FAILURE, sentence)
        and re.search(_ABOUT_CHECKS, sentence)
        and not re.search(_MENDED, sentence)
        for sentence in re.split(_SENTENCE_END, reply)
    )
