"""Every row of the masking tables against its own examples, and the first scan against the rows."""

import random
import re
import string

import msgspec
import pytest
from fake_keys import ALNUM, CAPITALS, HEX
from hypothesis import given, settings
from hypothesis import strategies as st

from afterlog.config.settings import Privacy
from afterlog.storage.masking import named, names
from afterlog.storage.masking.forms import FORMS
from afterlog.storage.masking.masker import Masker
from afterlog.storage.masking.rule import regex
from afterlog.storage.masking.scanner import RULES
from afterlog.storage.masking.values import NEVER_SECRET, Looks, could_be_secret

ALPHABETS = {"": ALNUM, " hex": HEX, " upper": CAPITALS, " digits": string.digits}
PASSWORDS = {"<PW>": "plum" + "Orchard41", "<letters>": "Plum" + "Orchard"}


def filled(example):
    """An example with its blanks filled in, and the longest of the fillings."""
    rng, fillings = random.Random(example), [""]

    def fill(blank):
        made = PASSWORDS.get(blank[0]) or "".join(rng.choices(ALPHABETS[blank[2]], k=int(blank[1])))
        fillings.append(made)
        return made

    text = re.sub(r"<PW>|<letters>|<(\d+)( hex| upper| digits|)>", fill, example)
    return text, max(fillings, key=len)


def examples(rows, kind):
    for row in rows:
        given = getattr(row, kind)
        assert given, f"{row} has no example under `{kind}`"
        for example in [given] if isinstance(given, str) else given:
            yield pytest.param(row, example, id=ascii(example[:40]))


def as_scanned(text):
    return text.encode().decode("latin-1")


@pytest.fixture
def masker():
    return Masker(Privacy())


@pytest.mark.parametrize(("rule", "example"), [*examples(RULES, "masks")])
def test_a_rule_finds_what_it_must(masker, rule, example):
    text, secret = filled(example)
    scanned, words = as_scanned(text), map(as_scanned, rule.keywords.split("|"))
    hits = re.finditer("|".join(map(re.escape, words)), scanned, re.I if rule.any_case else 0)
    matches = filter(None, (rule.match(scanned, *hit.span()) for hit in hits))
    assert any(secret in scanned[match.start : match.end] for match in matches)
    assert secret[-8:] not in masker.text(text)


@pytest.mark.parametrize(("form", "example"), [*examples(FORMS, "masks")])
def test_a_form_finds_what_it_must_with_no_help_from_another(masker, monkeypatch, form, example):
    text, secret = filled(example)
    assert masker.text(text) in (
        text.replace(secret, f"[masked: {name}]") for name in ("secret", "password")
    )
    monkeypatch.setattr(named, "_forms_for", lambda name: [(regex(form.link).match, form)])
    assert secret not in masker.text(text)


@pytest.mark.parametrize(("row", "example"), [*examples((*RULES, *FORMS), "keeps")])
def test_no_rule_masks_what_one_must_keep(masker, row, example):
    text, _ = filled(example)
    assert masker.text(text) == text


@pytest.mark.parametrize(("row", "name"), [*examples(names.NAMES, "masks")])
def test_a_secret_name(row, name):
    assert names.needs_of(name) in (row.needs, Looks.WORDS if name.isupper() else row.needs)


@pytest.mark.parametrize(("row", "name"), [*examples(names.NAMES, "keeps")])
def test_a_name_that_only_sounds_secret(row, name):
    assert names.needs_of(name) is None


@pytest.mark.parametrize("row", NEVER_SECRET, ids=lambda row: row[1])
def test_a_placeholder_is_no_secret(row):
    pattern, *values = row
    for value in values:
        assert re.fullmatch(pattern, value) and not could_be_secret(value, Looks.WORDS)


_EXAMPLES = [filled(case.values[1])[0] for case in examples((*RULES, *FORMS), "masks")]
_NAMES = [case.values[1] for case in examples(names.NAMES, "masks")]
_SIGNS = ['"', "\\", "\n", " ", "=", ": ", "é", "\x1b[1m", "-", "$afterlog", "Пин", "h7Tq9zLp2wXk"]


@st.composite
def _texts(draw):
    """An example or a name, in any case, with a few signs put in anywhere."""
    text = draw(st.sampled_from(_EXAMPLES + _NAMES + _SIGNS))
    text = draw(st.sampled_from([str, str, str.upper, str.title]))(text)
    for sign in draw(st.lists(st.sampled_from(_SIGNS), max_size=2)):
        at = draw(st.integers(0, len(text)))
        text = text[:at] + sign + text[at:]
    return text


_VALUES = st.recursive(
    _texts() | _texts().map(str.split) | st.integers(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_texts(), inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=1500)
@given(_VALUES)
def test_the_first_scan_never_skips_a_value_that_the_rules_would_change(value):
    masker = Masker(Privacy(keys=("пин", 'odd"name')))
    assert masker.may_change(msgspec.json.encode(value)) or masker.value(value) == value


@settings(max_examples=500)
@given(_texts())
def test_masking_twice_changes_nothing_more(text):
    mask = Masker(Privacy()).text
    assert mask(mask(text)) == mask(text)
