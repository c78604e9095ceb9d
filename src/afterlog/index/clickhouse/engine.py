"""The connection to a ClickHouse server, or to the embedded engine in a folder."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, cast
from urllib.parse import unquote

import msgspec

from afterlog.config.addresses import Address, without
from afterlog.index.clickhouse import schema
from afterlog.model.errors import AfterlogError, NotFoundError, UsageError, missing_extra
from afterlog.model.sending import UnavailableError

if TYPE_CHECKING:
    from clickhouse_connect.driver.client import Client

SCHEMES = ("clickhouse", "clickhouses", "chdb")

Row = Sequence[Any]

_encoder = msgspec.json.Encoder()
_NAME = re.compile(r"[A-Za-z_][\w-]{0,99}", re.ASCII)
_LINES_AS_BYTES: dict[str, Any] = {"line": "bytes"}
# Timeouts, lost connections, too much work, and replicas or Keeper that are out of reach.
_PASSING_CODES = {32, 159, 202, 209, 210, 241, 242, 252, 279, 285, 286, 289, 319, 999}
_INSERTING = {
    "async_insert": 0,
    "optimize_on_insert": 0,
    "input_format_parallel_parsing": 0,  # which refuses very long rows
    "input_format_json_named_tuples_as_objects": 0,
}
_READING_BACK = {"select_sequential_consistency": 1}  # ClickHouse Cloud has replicas too
_ON_A_CLUSTER = {
    "max_query_size": 2**28,  # a shard is sent the query with its parameters filled in
    # A push reads what it and others have just written, whichever replica answers.
    "distributed_foreground_insert": 1,
    "insert_quorum": "auto",
    "insert_quorum_parallel": 0,
    **_READING_BACK,
}


def encode_rows(rows: Iterable[Row]) -> bytes:
    """An object or an array that is given for a text column arrives as its JSON text."""
    return _encoder.encode_lines(rows)


def allowed(client: "Client", settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that this user may set. One whose profile is read-only may set none."""
    known = client.server_settings
    return {name: to for name, to in settings.items() if name in known and not known[name].readonly}


class RefusedError(AfterlogError):
    """The engine turned a request down. `reason` is in its own words."""

    def __init__(self, message: str, reason: str, code: int | None) -> None:
        super().__init__(message)
        self.reason, self.code = reason, code


class _BusyError(RefusedError, UnavailableError):
    """It may take the same request later."""


class Engine:
    """Connects when it is first used, and can be shared between threads.

    With `create`, it makes the tables that are missing. Errors are afterlog's, without credentials.
    """

    block_rows = 4096

    def __init__(self, url: str, *, create: bool = False) -> None:
        address = Address(url)
        if address.scheme not in SCHEMES:
            raise UsageError(
                f"afterlog cannot read from {address.scheme}://. "
                "Give a folder, clickhouse://HOST/DATABASE or chdb:///FOLDER."
            )
        self.embedded = address.scheme == "chdb"
        known = ["database"] if self.embedded else ["cluster", "ca_cert"]
        if not set(address.options) <= set(known):
            raise UsageError(f"A {address.scheme}:// URL takes only ?{'= and ?'.join(known)}=.")
        self._options, database = (_folder if self.embedded else _server)(address)
        self._database, self._cluster = database or "afterlog", address.options.get("cluster")
        if not all(map(_NAME.fullmatch, [self._database, self._cluster or "none"])):
            raise UsageError("A database's or cluster's name takes only letters, digits, _ and -.")
        self.location = f"{address}{f'?database={database}' * (self.embedded and bool(database))}"
        self._create = create
        self._settings: dict[str, Any] | None = None
        self._idle: list[Client] = []

    def rows(self, query: str, parameters: Mapping[str, Any] | None = None) -> Sequence[Row]:
        with self.client() as client:
            given = dict(parameters or {})
            return client.query(query, given, column_formats=_LINES_AS_BYTES).result_rows

    def column(self, query: str, parameters: Mapping[str, Any] | None = None) -> list[Any]:
        return [row[0] for row in self.rows(query, parameters)]

    def blocks(self, query: str, parameters: Mapping[str, Any]) -> Iterator[Sequence[Row]]:
        """A result of any size, a few thousand rows at a time."""
        with self.client() as client:
            settings = allowed(client, {"max_block_size": self.block_rows})
            with client.query_row_block_stream(
                query, dict(parameters), settings, column_formats=_LINES_AS_BYTES
            ) as stream:
                yield from stream

    def spooled(self, query: str, parameters: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """A result of any size for a slow reader, on whom a server would hang up.

        All of it is first fetched into a temporary file, which is private and has no name.
        """
        with tempfile.TemporaryFile() as file:
            with self.client() as client:
                whole = {"wait_end_of_query": 1}  # or an error would come in place of some row
                with client.raw_stream(query, dict(parameters), whole, "JSONEachRow") as stream:
                    shutil.copyfileobj(cast(BinaryIO, stream), file)
            file.seek(0)
            yield from (msgspec.json.decode(line.decode(errors="replace")) for line in file)

    def insert(self, table: str, body: bytes) -> None:
        """`body` is from `encode_rows`."""
        if not body:
            return
        compression = None
        if not self.embedded:
            import zstandard

            body, compression = zstandard.compress(body, 1), "zstd"
        with self.client() as client:
            client.raw_insert(table, None, body, _INSERTING, "JSONCompactEachRow", compression)

    def delete(self, table: str, condition: str, parameters: Mapping[str, Any]) -> None:
        """Rewrite the parts that hold these rows, and wait until every replica has."""
        with self.client() as client:
            if self._settings is _ON_A_CLUSTER and not self._cluster:
                raise UsageError(f"To delete from {self.location}, add ?cluster=NAME to its URL.")
            place = f"{table}_local ON CLUSTER '{self._cluster}'" if self._cluster else table
            query = f"ALTER TABLE `{self._database}`.{place} DELETE WHERE {condition}"
            client.command(query, dict(parameters), settings={"mutations_sync": 2})

    def close(self) -> None:
        """It connects again if it is used again."""
        self._settings = None
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def client(self) -> Iterator["Client"]:
        """A client that nothing else is using, since one that streams can do nothing else."""
        try:
            from clickhouse_connect.driver import exceptions
            from urllib3.exceptions import HTTPError
        except ImportError:
            raise missing_extra("clickhouse") from None
        try:
            try:
                client = self._idle.pop()
            except IndexError:
                client = self._connect()
            try:
                yield client
            finally:
                self._idle.append(client)
        except (exceptions.Error, exceptions.StreamFailureError, HTTPError) as error:
            lost = isinstance(error, exceptions.OperationalError | HTTPError)
            raise self._explained(error, lost) from None

    def _connect(self) -> "Client":
        from clickhouse_connect import get_client

        # It would log a traceback for each failure that is reported here in a line.
        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
        if self.embedded:
            self._prepare_folder(Path(self._options["path"]))
        client = get_client(**self._options)
        try:
            if self._settings is None:
                self._settings = self._check_tables(client)
            for name, value in allowed(client, self._settings).items():
                client.set_client_setting(name, value)
        except BaseException:
            client.close()
            raise
        client.database = self._database
        return client

    def _prepare_folder(self, folder: Path) -> None:
        if not find_spec("chdb"):
            raise AfterlogError("A chdb:// URL needs the embedded engine. Run: pip install chdb")
        if (folder / "metadata").is_dir():
            return
        if not self._create:
            raise self._nothing_pushed()
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        ignore = folder / ".gitignore"
        if any(folder.iterdir()) and not (ignore.is_file() and ignore.read_text() == "*\n"):
            raise UsageError(f"{folder} holds other files. Give the engine a folder of its own.")
        ignore.write_text("*\n")

    def _check_tables(self, client: "Client") -> dict[str, Any]:
        """Returns the settings that these tables need."""
        query = """SELECT name, engine, comment FROM system.tables
                   WHERE database = {database:String} AND name IN {names:Array(String)}"""
        given = {"database": self._database, "names": list(schema.TABLES)}
        found = client.query(query, given).result_rows
        if other := [name for name, _, comment in found if comment != schema.MARK]:
            raise AfterlogError(
                f"The table {other[0]} in {self.location} was not made by this release of "
                "afterlog. Upgrade afterlog, or name another database."
            )
        spread = any(engine == "Distributed" for _, engine, _ in found)
        if self._cluster and found and not spread:
            raise UsageError(f"{self.location} was made without a cluster. Name another database.")
        if len(found) < len(schema.TABLES):
            if not self._create:
                raise self._nothing_pushed()
            if spread and not self._cluster:
                raise UsageError(f"Some tables of {self.location} are missing. Add ?cluster=NAME.")
            for statement in schema.statements(self._database, self._cluster):
                client.command(statement)
        if spread or self._cluster:
            return _ON_A_CLUSTER
        return _READING_BACK if self._create else {}

    def _nothing_pushed(self) -> NotFoundError:
        return NotFoundError(f"Nothing has been pushed to {self.location}. See: afterlog push -h")

    def _explained(self, error: Exception, lost: bool) -> AfterlogError:
        text = without([self._options.get("password", "")], " ".join(str(error).split()))
        code = getattr(error, "code", None)
        if self.embedded and "Cannot lock file" in text:
            return UnavailableError(f"{self.location} is in use by another process.")
        if untrusted := re.search(r"certificate verify failed: ([^(]+?)\.? \(", text):
            return UnavailableError(  # a laptop meets these on public networks, and later moves on
                f"The certificate of {self.location} is not trusted: {untrusted[1]}. "
                "For a private authority, add ?ca_cert=FILE."
            )
        if "WRONG_VERSION_NUMBER" in text:
            return UnavailableError(f"{self.location} does not answer in TLS. Check the port.")
        if code is None and (lost or re.search(r"HTTP (status|code) (429|50[234])", text)):
            cause = re.search(r"\[Errno -?\d+\] ([^\"')]+)|HTTP \w+ \d+|timed out|SSL\w*", text)
            why = (cause[1] or cause[0]) if cause else "the connection was lost"
            return UnavailableError(f"Cannot reach {self.location}: {why}.")
        if code in (192, 193, 194, 516):
            return AfterlogError(
                f"{self.location} refused the user or the password. Give them in the URL, "
                "or in CLICKHOUSE_USER and CLICKHOUSE_PASSWORD."
            )
        reason = re.sub(r"^.*?DB::\w*Exception: | \((version|for url) .*$", "", text)[:600]
        refusal = _BusyError if code in _PASSING_CODES else RefusedError
        return refusal(f"{self.location} answered: {reason}", reason, code)


def _folder(address: Address) -> tuple[dict[str, Any], str]:
    path = os.path.expanduser(unquote(address.place))
    if not path or "?" in path or re.match(r"[^/]*:.*@", path):
        raise UsageError("A chdb:// URL names a folder and has no login, as in chdb:///srv/runs.")
    options = {"interface": "chdb", "path": os.path.abspath(path)}
    return options, address.options.get("database", "")


def _server(address: Address) -> tuple[dict[str, Any], str]:
    host, port, path = address.server()
    secure = address.scheme == "clickhouses" or port in (443, 8443)
    if (authority := address.options.get("ca_cert")) is not None:
        _check_authority(authority, secure)
    options = {
        "host": f"[{host}]" if ":" in host else host,
        "port": port,
        "secure": secure,
        "username": address.user or os.environ.get("CLICKHOUSE_USER") or "default",
        "password": address.password or os.environ.get("CLICKHOUSE_PASSWORD", ""),
        "ca_cert": authority,
        "client_name": "afterlog",
        "autogenerate_session_id": False,
    }
    return options, path.strip("/")


def _check_authority(file: str, secure: bool) -> None:
    import ssl

    if not secure:  # whoever names an authority expects that the password is not sent in the clear
        raise UsageError("?ca_cert= is for TLS. Start the URL with clickhouses://.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"Cannot read the file that ?ca_cert= names: {why}.") from None
