"""Parses URLs that may hold credentials. No error repeats a part that could be a secret."""

import re
from urllib.parse import parse_qsl, unquote, urlsplit

from afterlog.model.errors import UsageError

_MIN_SECRET_LENGTH = 4
_HOST_AND_PATH = re.compile(r"\[|[^:]*(:\d+)?[/?]")


class Address:
    """A parsed URL. `str()` gives it without its user, password or query.

    Raises:
        UsageError: The text is not a URL, or it is not clear where its password ends.
    """

    def __init__(self, url: str) -> None:
        scheme, separator, rest = url.strip().partition("://")
        if not (separator and scheme.isalnum()):
            raise UsageError(
                "That is not a URL. It should look like clickhouse://HOST/DATABASE, "
                "chdb:///FOLDER or https://HOST."
            )
        self.scheme = scheme.lower()
        login = ""
        if self.scheme != "chdb":
            # People paste passwords unescaped, so everything up to the last @ is the login.
            login, _, rest = rest.rpartition("@")
        if _HOST_AND_PATH.match(login):
            raise UsageError(
                "It is not clear where the URL's password ends. In a password, a path or a query, "
                "write @ as %40 and / as %2F."
            )
        user, _, password = login.partition(":")
        self.user, self.password = unquote(user), unquote(password)
        self.location, _, self.query = rest.partition("?")
        self.options = dict(parse_qsl(self.query, keep_blank_values=True))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.location}"

    def server(self) -> tuple[str, int | None, str]:
        """Return the host, the port and the path. Raise UsageError if they are not valid."""
        try:
            parts = urlsplit(f"//{self.location}")
            if parts.hostname and self.location.isprintable() and " " not in self.location:
                return parts.hostname, parts.port, parts.path
        except ValueError:
            pass
        raise UsageError(
            f"The URL's host or port is not valid. Write: {self.scheme}://USER:PASSWORD@HOST:PORT"
        )


def mask_secrets(secrets: list[str], text: str) -> str:
    """Mask these secrets in another program's message, which may quote what it was sent."""
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "[masked]")
    return text
