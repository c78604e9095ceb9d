"""The connection to a ClickHouse server, or to the embedded engine (chdb) in a folder."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple, cast
from urllib.parse import unquote

import msgspec

from afterlog.config.addresses import Address, mask_secrets
from afterlog.index.clickhouse import migrations, schema
from afterlog.model.errors import AfterlogError, NotFoundError, UsageError, missing_extra
from afterlog.model.pushing import UnavailableError

if TYPE_CHECKING:
    from clickhouse_connect.driver.client import Client

SCHEMES = ("clickhouse", "clickhouses", "chdb")

Row = Sequence[Any]

_encoder = msgspec.json.Encoder()
_NAME = re.compile(r"[A-Za-z_][\w-]{0,99}", re.ASCII)
_LINES_AS_BYTES: dict[str, Any] = {"line": "bytes"}
# Timeouts, lost connections, overload, unreachable replicas or Keeper, and a competing ALTER.
_TRANSIENT_CODES = {32, 159, 202, 209, 210, 241, 242, 252, 279, 285, 286, 289, 319, 341, 517, 999}
_LOGIN_CODES = {192, 193, 194, 516}
_ACCESS_DENIED = 497
_INSERT_SETTINGS = {
    "async_insert": 0,
    "optimize_on_insert": 0,
    "input_format_parallel_parsing": 0,  # which refuses very long rows
    "input_format_json_named_tuples_as_objects": 0,
}
_CONSISTENT_READS = {"select_sequential_consistency": 1}  # ClickHouse Cloud has replicas too
_CLUSTER_SETTINGS = {
    "max_query_size": 2**28,  # a shard is sent the query with its parameters filled in
    # A push reads what it and others have just written, whichever replica answers.
    "distributed_foreground_insert": 1,
    "insert_quorum": "auto",
    "insert_quorum_parallel": 0,
    **_CONSISTENT_READS,
}


def encode_rows(rows: Iterable[Row]) -> bytes:
    """Encode rows for `Engine.insert`. A dict or list in a text column is stored as JSON."""
    return _encoder.encode_lines(rows)


def permitted_settings(client: "Client", settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that this user may change. A read-only profile may change none."""
    known = client.server_settings
    return {
        name: value
        for name, value in settings.items()
        if name in known and not known[name].readonly
    }


class RefusedError(AfterlogError):
    """ClickHouse rejected a request. `reason` is its own message, and `code` its error code."""

    def __init__(self, message: str, reason: str, code: int | None) -> None:
        super().__init__(message)
        self.reason, self.code = reason, code


class _TransientError(RefusedError, UnavailableError):
    """A rejection after which the same request may succeed later."""


class _TableState(NamedTuple):
    engine: str
    version: int


class Engine:
    """A pool of connections to one database. It connects on first use, and is thread-safe.

    Every error is an AfterlogError, and holds no credentials.

    Args:
        url: A clickhouse://, clickhouses:// or chdb:// URL.
        create: Create missing tables and migrate old ones. Only a push does this.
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
        self._options, database = (_folder_options if self.embedded else _server_options)(address)
        self._database, self._cluster = database or "afterlog", address.options.get("cluster")
        if not all(map(_NAME.fullmatch, [self._database, self._cluster or "none"])):
            raise UsageError("A database's or cluster's name takes only letters, digits, _ and -.")
        self.location = str(address)
        if self.embedded and database:
            self.location += f"?database={database}"
        self._create = create
        self._settings: dict[str, Any] | None = None
        self._version = 1
        self._idle: list[Client] = []

    def check_schema(self) -> None:
        """Raise AfterlogError if a newer release has migrated the database."""
        with self.client() as client:
            self._read_tables(client)

    def column_sql(self, table: str, name: str) -> str:
        """Return SQL for a column that a migration adds, valid whether or not it has run."""
        with self.client():  # connecting reads the version
            return migrations.column_sql(table, name, self._version)

    def rows(self, query: str, parameters: Mapping[str, Any] | None = None) -> Sequence[Row]:
        """Run a query and return all its rows."""
        with self.client() as client:
            values = dict(parameters or {})
            return client.query(query, values, column_formats=_LINES_AS_BYTES).result_rows

    def column(self, query: str, parameters: Mapping[str, Any] | None = None) -> list[Any]:
        """Run a query and return its first column."""
        return [row[0] for row in self.rows(query, parameters)]

    def blocks(self, query: str, parameters: Mapping[str, Any]) -> Iterator[Sequence[Row]]:
        """Stream a query's result, `block_rows` rows at a time."""
        with self.client() as client:
            settings = permitted_settings(client, {"max_block_size": self.block_rows})
            with client.query_row_block_stream(
                query, dict(parameters), settings, column_formats=_LINES_AS_BYTES
            ) as stream:
                yield from stream

    def spooled(self, query: str, parameters: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
        """Yield a query's rows from a private temporary file, after downloading all of them.

        Use it when the consumer is slow, since the server would close an idle stream.
        """
        with tempfile.TemporaryFile() as file:
            with self.client() as client:
                wait = {"wait_end_of_query": 1}  # otherwise an error can arrive among the rows
                with client.raw_stream(query, dict(parameters), wait, "JSONEachRow") as stream:
                    shutil.copyfileobj(cast(BinaryIO, stream), file)
            file.seek(0)
            yield from (msgspec.json.decode(line.decode(errors="replace")) for line in file)

    def insert(self, table: str, body: bytes) -> None:
        """Insert rows that `encode_rows` has encoded."""
        if not body:
            return
        compression = None
        if not self.embedded:
            import zstandard

            body, compression = zstandard.compress(body, 1), "zstd"
        with self.client() as client:
            client.raw_insert(
                table, None, body, _INSERT_SETTINGS, "JSONCompactEachRow", compression
            )

    def delete(self, table: str, condition: str, parameters: Mapping[str, Any]) -> None:
        """Delete the rows that match a condition, and wait until every replica has done so."""
        with self.client() as client:
            if self._settings is _CLUSTER_SETTINGS and not self._cluster:
                raise UsageError(f"To delete from {self.location}, add ?cluster=NAME to its URL.")
            target = f"{table}_local ON CLUSTER '{self._cluster}'" if self._cluster else table
            query = f"ALTER TABLE `{self._database}`.{target} DELETE WHERE {condition}"
            client.command(query, dict(parameters), settings={"mutations_sync": 2})

    def close(self) -> None:
        """Close the connections. The next query opens a new one."""
        self._settings = None
        while self._idle:
            self._idle.pop().close()

    @contextmanager
    def client(self) -> Iterator["Client"]:
        """Borrow a client for exclusive use, since a streaming client cannot run other queries."""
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
            raise self._translate_error(error, lost) from None

    def _connect(self) -> "Client":
        from clickhouse_connect import get_client

        # It would log a traceback for each failure that is reported here in a line.
        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
        if self.embedded:
            self._prepare_folder(Path(self._options["path"]))
        client = get_client(**self._options)
        try:
            if self._settings is None:
                self._settings = self._prepare_tables(client)
            for name, value in permitted_settings(client, self._settings).items():
                client.set_client_setting(name, value)
        except BaseException:
            client.close()
            raise
        client.database = self._database
        return client

    def _prepare_folder(self, folder: Path) -> None:
        """Check the embedded engine's folder, and with `create`, make it if it is missing."""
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

    def _prepare_tables(self, client: "Client") -> dict[str, Any]:
        """Check the tables, and return the query settings that they need.

        With `create`, also create the missing tables and migrate the old ones.
        """
        tables = self._read_tables(client)
        distributed = any(table.engine == "Distributed" for table in tables)
        if self._cluster and tables and not distributed:
            raise UsageError(f"{self.location} was made without a cluster. Name another database.")
        can_change = self._create and bool(self._cluster or not distributed)
        if len(tables) == len(schema.TABLES):
            self._version = min(table.version for table in tables)
        elif can_change:
            for statement in schema.statements(self._database, self._cluster):
                client.command(statement)
            self._version = 1
        elif self._create:
            raise UsageError(f"Some tables of {self.location} are missing. Add ?cluster=NAME.")
        else:
            raise self._nothing_pushed()
        if can_change:
            self._migrate(client)
        if distributed or self._cluster:
            return _CLUSTER_SETTINGS
        return _CONSISTENT_READS if self._create else {}

    def _read_tables(self, client: "Client") -> list[_TableState]:
        """Return the state of each table that exists. Raise if this release cannot use one."""
        query = """SELECT name, engine, comment FROM system.tables
                   WHERE database = {database:String} AND name IN {names:Array(String)}"""
        parameters = {"database": self._database, "names": list(schema.TABLES)}
        tables = []
        for name, engine, comment in client.query(query, parameters).result_rows:
            version = migrations.parse_version(comment)
            if version is None:
                raise AfterlogError(
                    f"The table {name} in {self.location} was not made by afterlog. "
                    "Name another database."
                )
            if version > migrations.latest_version():
                raise AfterlogError(
                    f"{self.location} has schema version {version}, and this release of afterlog "
                    f"knows up to {migrations.latest_version()}. Upgrade afterlog."
                )
            tables.append(_TableState(engine, version))
        return tables

    def _migrate(self, client: "Client") -> None:
        """Bring the tables up to date, unless this user may not alter them."""
        from clickhouse_connect.driver.exceptions import DatabaseError

        settings = permitted_settings(client, {"alter_sync": 2})  # wait for every replica
        try:
            for statement in migrations.statements(self._database, self._cluster, self._version):
                client.command(statement, settings=settings)
        except DatabaseError as error:
            # Pushing needs only SELECT and INSERT, and writes the same rows to every version.
            if error.code != _ACCESS_DENIED:
                raise
        else:
            self._version = migrations.latest_version()

    def _nothing_pushed(self) -> NotFoundError:
        return NotFoundError(f"Nothing has been pushed to {self.location}. See: afterlog push -h")

    def _translate_error(self, error: Exception, lost: bool) -> AfterlogError:
        """Turn a driver's error into an AfterlogError. `lost` means that the connection failed."""
        text = mask_secrets([self._options.get("password", "")], " ".join(str(error).split()))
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
        if code in _LOGIN_CODES:
            return AfterlogError(
                f"{self.location} refused the user or the password. Give them in the URL, "
                "or in CLICKHOUSE_USER and CLICKHOUSE_PASSWORD."
            )
        reason = re.sub(r"^.*?DB::\w*Exception: | \((version|for url) .*$", "", text)[:600]
        refusal = _TransientError if code in _TRANSIENT_CODES else RefusedError
        return refusal(f"{self.location} answered: {reason}", reason, code)


def _folder_options(address: Address) -> tuple[dict[str, Any], str]:
    """Return the client options and the database name for a chdb:// URL."""
    path = os.path.expanduser(unquote(address.location))
    if not path or "?" in path or re.match(r"[^/]*:.*@", path):
        raise UsageError("A chdb:// URL names a folder and has no login, as in chdb:///srv/runs.")
    options = {"interface": "chdb", "path": os.path.abspath(path)}
    return options, address.options.get("database", "")


def _server_options(address: Address) -> tuple[dict[str, Any], str]:
    """Return the client options and the database name for a server's URL."""
    host, port, path = address.server()
    secure = address.scheme == "clickhouses" or port in (443, 8443)
    if (ca_cert := address.options.get("ca_cert")) is not None:
        _check_ca_cert(ca_cert, secure)
    options = {
        "host": f"[{host}]" if ":" in host else host,
        "port": port,
        "secure": secure,
        "username": address.user or os.environ.get("CLICKHOUSE_USER") or "default",
        "password": address.password or os.environ.get("CLICKHOUSE_PASSWORD", ""),
        "ca_cert": ca_cert,
        "client_name": "afterlog",
        "autogenerate_session_id": False,
    }
    return options, path.strip("/")


def _check_ca_cert(file: str, secure: bool) -> None:
    """Raise UsageError unless the connection uses TLS and the file holds a certificate."""
    import ssl

    if not secure:  # whoever names an authority expects that the password is not sent in the clear
        raise UsageError("?ca_cert= is for TLS. Start the URL with clickhouses://.")
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(file)
    except OSError as error:
        why = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise UsageError(f"Cannot read the file that ?ca_cert= names: {why}.") from None
