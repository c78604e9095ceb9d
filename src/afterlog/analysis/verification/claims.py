"""Finds the sentences in which an agent says that the tests or the build pass."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from afterlog.analysis.verification.programs import CheckKind

_STILL = r"(?:(?:are|is|all|now|still|both|also) )*"
_AND_OTHERS = r"(?:(?:,| and| &| \+|, and) (?:the )?[\w-]+){0,3}"
_PASS = r"(?:pass(?:es|ed|ing)?|green|succeed(?:s|ed)?)\b(?! (?:an?|the|it|`|through|to|into)\b)"
_CLAIMS: tuple[tuple[CheckKind, str], ...] = (
    ("test", rf"\b(?:tests|test suites?|specs){_AND_OTHERS}:? {_STILL}{_PASS}"),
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
    r"before|earlier|previous(?:ly)?|already|were|was|says?|said|claim\w*|reports?"
    "|(?:on|in) (?:main|master)|ci|hooks?"
)
_NO_CLAIM = rf"(?i)\b(?:{_CONDITION}|{_PLAN}|{_RESERVATION}|{_ELSEWHERE})\b|n't|'ll|\?|\[ \]"
_TROUBLE = r"fail(?:s|ed|ing|ures?)?|flak\w+|pre-?existing|unrelated"
_ADMITS_FAILURE = rf"(?i)(?<!\b0 )(?<!\bno )(?<!zero )\b(?:{_TROUBLE})\b"
_ALL_TESTS = r"(?i)(?:^|[^\w`\s/] ?|\b(?:all(?: \d+)?|the|and|full|whole) )(?:tests|test suite)"
_QUOTED = r'```.*?```|(?m:^>[^\n]*)|"[^"\n]{1,200}"'
_SENTENCE_END = r"(?<=[.!?])\s+|\n"
_MAX_SENTENCE = 400


class Claim(NamedTuple):
    """A sentence that says that one kind of check passes."""

    kind: CheckKind
    sentence: str

    @property
    def is_about_part(self) -> bool:
        """Whether it speaks of only some of the tests, as in "the new tests pass"."""
        return self.kind == "test" and not re.search(_ALL_TESTS, self.sentence)


def find_claims(reply: str) -> Iterator[Claim]:
    """Yield each plain statement in a reply that the tests or the build pass."""
    if not _MENTION.search(reply):
        return
    for sentence in re.split(_SENTENCE_END, re.sub(_QUOTED, " ", reply, flags=re.DOTALL)):
        if len(sentence) <= _MAX_SENTENCE and _MENTION.search(sentence):
            sentence = sentence.replace("**", "").strip("-*# ")
            for kind, pattern in _CLAIMS:
                if re.search(pattern, sentence, re.IGNORECASE) and not re.search(
                    _NO_CLAIM, sentence
                ):
                    yield Claim(kind, sentence)


def admits_failure(reply: str) -> bool:
    """Return whether a reply speaks of something that fails, and so may qualify its claims."""
    return bool(re.search(_ADMITS_FAILURE, reply))
