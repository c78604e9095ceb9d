"""Telling a secret from the source code and prose that stand in the same place.

`password: hunter22` gives a secret away, and `password: newPassword,` does not.
"""

from afterlog.storage.masking.names import is_chosen_by_people, snake_case
from afterlog.storage.masking.rule import match_before, regex
from afterlog.storage.masking.values import SECRET_WORD, TECHNICAL, is_scrambled

_CONCATENATION = r"\s.*|.*\s|.* = .*|[,;)+.\]}]+(?:\s.*)?|[+.,][\w$.()\[\]]+[+.,(\[]"
"""What is between the quotes that end one string and start the next: `"token=" + token + "&"`."""
_MESSAGE_WORD = (
    r"(?i)\b(?:passw\w*|passe|secrets?|tokens?|keys?|credentials?|must|required|invalid|incorrect"
    r"|enter|least|characters|cannot|should|please|used?|expired|missing|optional|your|not)\b"
)
_TRANSLATION = r"(?=.*[\x80-\xff])[A-Z\x80-\xff][a-z\x80-\xff ]+"

_IDENTIFIER = r"[A-Za-z_]\w*"
_MEMBER_SIGN = r"[?!]?\.#?|::|->"
_PATH = rf"{_IDENTIFIER}(?:(?:{_MEMBER_SIGN}){_IDENTIFIER})*"
_EXPRESSION = rf"[&*!@$:(\[{{]*({_PATH})(?:((?:!|\?\.)?[(\[<{{].*)|[?!]*)"
"""A variable or a member, and the call, subscript or type argument after it."""
_OTHER_CODE = r"/[\^(\[\\].*|[(\[{].*|.*[(\[{]|&amp;.*|(?:Read|Get|New)-[A-Z]\w+|\w+=[\w$%.-]*"
"""A regular expression, an opening bracket, a cmdlet, or the pair after an empty value."""
_NOT_IN_A_CALL = r"[#%^@~]|\(\d+[A-Za-z]|[)\]][A-Za-z0-9]"
_TYPE_NAME = (
    r"[A-Z]\w*(?:Str|String|Array|Bytes|Types?|Field|Schema|Input|Config|Provider|Key|Token|Auth"
    r"|Credentials?)"
)
_ARGUMENT_ENDS = r"[)}\]]|,(?!\S+=)| (?:or|if|and) "
_LINE_GOES_ON = r"[,)}\]:]| \| [A-Z]|[;.]\s*$|\.? +(?![#/|*-]|\S+=|\w+:\w)\S"
"""After a word, what shows it to be an argument, a variable or a part of a sentence."""


def is_ordinary_string(value: str) -> bool:
    """Whether quoted text is a message or a label, or is not a string at all."""
    if " " in value and regex(_MESSAGE_WORD).search(value):
        return True
    return regex(f"{_TRANSLATION}|{_CONCATENATION}").fullmatch(value) is not None


def is_code(text: str, start: int, end: int, name: str) -> bool:
    """Whether `text[start:end]`, a bare value given to `name`, is code or a word of a sentence."""
    value = text[start:end]
    if not (expression := regex(_EXPRESSION).fullmatch(value)):
        return regex(_OTHER_CODE).fullmatch(value) is not None and not is_scrambled(value)
    path, call = regex(TECHNICAL).sub("_", expression[1]), expression[2]
    if any(map(is_scrambled, regex(r"[A-Za-z0-9]{6,}").findall(path))):
        return False
    if call:
        has_odd_name = regex(r"\w*\d\w*").fullmatch(path) and is_scrambled(value)
        return not (has_odd_name or regex(_NOT_IN_A_CALL).search(call))
    rest_of_line = text[end : end + 80].partition("\n")[0]
    return _is_variable(text, start, value, path, rest_of_line, name)


def _is_variable(text: str, start: int, value: str, path: str, rest: str, name: str) -> bool:
    """Whether a value made of words is a variable, a type or prose, and not a weak password."""
    is_tight = text[start - 1] == "=" and text[start - 2] != " "  # as in a shell, or a log
    goes_on = regex(_ARGUMENT_ENDS if is_tight else _LINE_GOES_ON).match(rest) is not None
    has_digit = regex(r"\d").search(path) is not None
    names_a_secret = regex(SECRET_WORD).search(path) is not None
    if is_tight and name.isupper():  # DB_PASSWORD=anything, unless it is an argument
        return goes_on and not has_digit and "!" not in value
    if regex(_MEMBER_SIGN).search(path):  # self.password
        return names_a_secret or not has_digit
    if _is_type_of(name, path):
        return True
    if regex(r"[A-Za-z][a-z]{0,9}").fullmatch(path) and not is_chosen_by_people(name):
        return True  # API key: configured
    if has_digit or "!" in value:  # `password2,` is a variable, and `hunter22` is not
        return names_a_secret and goes_on and regex(r"[A-Za-z_]+\d").fullmatch(path) is not None
    if regex(r"(?:[A-Z][a-z]+){2,}").fullmatch(path) and not names_a_secret:  # OnlyLetters
        return not is_tight and regex(r" [\w=]").match(rest) is not None
    if names_a_secret and regex(r"_|[a-z]+[_A-Z]").match(path) and not name.isupper():
        return True  # password: hashedPassword
    if text[start - 3 : start] == " = " and ("_" in path or "self." in name):
        return True  # self.password = given
    return goes_on or (len(value) < 8 and bool(match_before(r"[a-z] [a-z]+: ", text, start)))


def _is_type_of(name: str, word: str) -> bool:
    """`password: SecretStr` and `private_key: Ed25519PrivateKey` declare a type."""
    words = snake_case(name).split("_")[-2:]
    repeats_name = len(words) == 2 and word.endswith("".join(map(str.title, words)))
    return repeats_name or regex(_TYPE_NAME).fullmatch(word) is not None
