"""Made-up passwords and tokens, in the styles that people and generators give them."""

import string
import uuid

from fake_keys import ALNUM, BASE64, HEX, URL_SAFE

_WORDS = [
    "amber",
    "basket",
    "candle",
    "dragon",
    "ember",
    "falcon",
    "garden",
    "harbor",
    "island",
    "jungle",
    "kitten",
    "lantern",
    "marble",
    "nectar",
    "orchard",
    "pepper",
    "quartz",
    "ribbon",
    "summer",
    "tiger",
    "umbrella",
    "violet",
    "walnut",
    "yellow",
    "zebra",
]
_UNQUOTED_SIGNS = "!@#%^*_-+.~"
_QUOTED_SIGNS = _UNQUOTED_SIGNS + "$&(){}[]<>=,;:?/|"


def _some(rng, alphabet, length):
    return "".join(rng.choices(alphabet, k=length))


def _words(rng, count):
    return rng.sample(_WORDS, count)


def _generated(rng, signs):
    """As a password manager makes one, with a sign in any place but the first."""
    return rng.choice(ALNUM) + _some(rng, ALNUM + signs, rng.randrange(11, 20))


PASSWORDS = {
    "words and digits": lambda rng: f"{rng.choice(_WORDS).title()}{rng.randrange(10, 9999)}!",
    "lower case and digits": lambda rng: f"{''.join(_words(rng, 2))}{rng.randrange(99)}",
    "letters only": lambda rng: "".join(map(str.title, _words(rng, 2))),
    "words with hyphens": lambda rng: "-".join(_words(rng, 3)),
    "letters and digits": lambda rng: _some(rng, ALNUM, rng.randrange(12, 24)),
    "with signs": lambda rng: _generated(rng, _UNQUOTED_SIGNS),
}
QUOTED_PASSWORDS = PASSWORDS | {
    "with any sign": lambda rng: _some(rng, ALNUM + _QUOTED_SIGNS, rng.randrange(14, 50)),
    "starts with $": lambda rng: "$" + _generated(rng, _QUOTED_SIGNS),
    "with spaces": lambda rng: " ".join(_words(rng, 4)),
}
TOKENS = {
    "hex": lambda rng: _some(rng, HEX, rng.choice((32, 40, 64))),
    "base62": lambda rng: _some(rng, ALNUM, rng.choice((20, 32, 48))),
    "base64": lambda rng: _some(rng, BASE64, 43) + "=",
    "URL-safe base64": lambda rng: rng.choice(ALNUM) + _some(rng, URL_SAFE, 42),
    "lower case and digits": lambda rng: _some(rng, string.ascii_lowercase + string.digits, 24),
    "UUID": lambda rng: str(uuid.UUID(int=rng.getrandbits(128), version=4)),
}


def is_left(secret, text):
    """Whether any five characters in a row of a secret are in a text."""
    return any(secret[at : at + 5] in text for at in range(max(1, len(secret) - 4)))
