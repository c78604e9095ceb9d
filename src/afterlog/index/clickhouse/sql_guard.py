"""What a user's query may hold.

Read-only mode alone lets `file()` and every other table through. So the engine first parses the
query, and it runs only if each part of that parse is listed here. What a later engine adds is
refused, unless the engine itself files it under a listed category of functions.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from afterlog.index.clickhouse.conditions import Bound
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.sql_text import windows_as_queries
from afterlog.index.sql_views import VIEWS
from afterlog.model.errors import UsageError

THE_VIEWS = "The views are runs, spans and events."
_ONLY_READS = "A query can only read. Use SELECT on the views runs, spans and events."

# fmt: off
_SYNTAX = frozenset({
    "Asterisk", "ArrayJoin", "ColumnsExceptTransformer", "ColumnsListMatcher",
    "ColumnsRegexpMatcher", "ColumnsReplaceTransformer", "ColumnsReplaceTransformer::Replacement",
    "ColumnsTransformerList", "ExpressionList", "Function", "Identifier", "InterpolateElement",
    "Literal", "OrderByElement", "QualifiedAsterisk", "SelectIntersectExceptQuery", "SelectQuery",
    "SelectWithUnionQuery", "Subquery", "TableExpression", "TableIdentifier", "TableJoin",
    "TablesInSelectQuery", "TablesInSelectQueryElement", "WindowDefinition", "WindowListElement",
    "WithElement",
})
_CATEGORIES = frozenset({
    "Aggregate Functions", "Arithmetic", "Arrays", "Bit", "Bitmap", "Comparison", "Conditional",
    "Dates and Times", "Distance", "Encoding", "Hash", "IP Address", "JSON", "Logical", "Map",
    "Mathematical", "Null", "Random Number", "Rounding", "String", "String Replacement",
    "String Search", "String Splitting", "Time Window", "Tuple", "Type Conversion", "ULID", "URL",
    "UUID", "Window Functions",
})
_OTHER_FUNCTIONS = frozenset({
    "bar", "bytesize", "casewithexpression", "countdigits", "exists", "finalizeaggregation",
    "formatreadabledecimalsize", "formatreadablequantity", "formatreadablesize",
    "formatreadabletimedelta", "grouping", "lambda", "parsereadablesize", "parsetimedelta",
    "totypename", "transform", "untuple", "version",
})
# fmt: on
_UNFILED = re.compile(
    r"""and|or|not|xor|(global)?(not)?(null)?in|(not)?i?like|cast|accuratecast\w*|date|datediff
    |to(u?int|float|decimal|date|time|ipv|interval|unixtimestamp)\w*
    |to(string|fixedstring|jsonstring|uuid|bool|isoweek|lowcardinality)\w*
    |(parsedatetime|fromunixtimestamp|tumble|json|tuple|position|multisearch|multimatch)\w*
    |(countmatches|countsubstrings|hassubsequence|ngram|extract|decodeurl|encodeurl)\w*
    |match|map|mapfromarrays|mapupdate|mapadd|mapsubtract|dotproduct|sigmoid
    |path|pathfull|protocol|netloc|querystring|fragment|cutquerystring|cutfragment|cutwww""",
    re.VERBOSE,
)
"""Functions of the listed categories that ClickHouse 25.8 files under none."""
_UNFILED_CATEGORY = "Unfiled"
_MADE_UP_TABLES = ("numbers", "zeros", "generate_series", "generateseries")
"""Not `values`: its columns are declared in a string, and may be computed."""
_RUNNING_TEXT = ("arrayreduce", "arrayreduceinranges")
"""They evaluate a string, such as 'quantile(1 / 2)', that the parse does not look into."""
_TAKING_FUNCTIONS = ("Arrays", "Map")
"""The categories in which an argument may be a function's bare name: arrayMap(file, paths)."""

_COMBINATORS = re.compile(
    "(if|array|map|foreach|distinct|ordefault|ornull|resample|argmin|argmax|state|merge)*"
)
_IN = re.compile("(global)?(not)?(null)?in(ignoreset)?")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|`((?:[^`\\]|\\.)*)`""")
_LIKE_THE_PARSE = re.compile(r"\\|\((alias|children) ")
_NODE = re.compile(r"( *)(\S+) ?(.*?)(?: \(alias (.*?)\))?(?: \(children \d+\))?")


class _Node(NamedTuple):
    """`place` is its number among its parent's children, from 0."""

    kind: str = ""
    name: str = ""
    alias: str | None = None
    place: int = 0


def checked(engine: Engine, query: str) -> str:
    """The query as the engine spells it: one whole statement, with no comments."""
    bind = Bound()
    storable = query.encode(errors="backslashreplace").decode()
    select: str = engine.column(f"SELECT formatQuerySingleLine({bind(storable)})", bind)[0]
    if not re.match(r"\(*(SELECT|WITH) ", select):
        raise UsageError(_ONLY_READS)
    # The parse is printed with names as they are, so one with a line break could pass for nodes.
    if odd := next(filter(_LIKE_THE_PARSE.search, _QUOTED.findall(select)), None):
        raise UsageError(f"A query cannot use the name `{odd}`. Choose a plainer one.")
    # In parentheses, INTO OUTFILE and FORMAT are mistakes of syntax.
    # ClickHouse 25.8 leaves windows out of the parse.
    windows = "".join(f", ({query})" for query in windows_as_queries(select))
    with engine.client() as client:
        explain = f"EXPLAIN AST SELECT *{windows} FROM (\n{select}\n)"
        tree = client.raw_query(explain, fmt="TabSeparatedRaw")
    nodes = list(_nodes(tree.decode(errors="replace")))
    names = _Names(engine, [node for node, _, _ in nodes])
    for node, parent, grandparent in nodes:
        names.check(node, parent, grandparent)
    return select


class _Names:
    """The engine's functions, in lower case, the database's tables, and the query's aliases."""

    def __init__(self, engine: Engine, nodes: list[_Node]) -> None:
        query = """SELECT name, alias_to, if(is_aggregate, 'Aggregate Functions', categories),
                   origin = 'System' FROM system.functions"""
        functions = engine.rows(query)
        own = {
            name: category or (_UNFILED_CATEGORY if _UNFILED.fullmatch(name.lower()) else "")
            for name, _, category, built_in in functions
            if built_in
        }
        self._categories = {name.lower(): own.get(to or name) for name, to, *_ in functions}
        # A user's function may differ from a built-in one only in its letter case.
        self._categories |= {name.lower(): None for name, *_, built_in in functions if not built_in}
        query = "SELECT name FROM system.tables WHERE database = currentDatabase()"
        self._tables = set(engine.column(query)).difference(VIEWS)
        self._aliases: defaultdict[str, set[str]] = defaultdict(set)
        for node in nodes:
            if node.kind == "Identifier" and node.alias:
                self._aliases[node.alias].add(node.name)

    def check(self, node: _Node, parent: _Node, grandparent: _Node) -> None:
        kind, name = node.kind, node.name
        caller = grandparent.name.lower() if grandparent.kind == "Function" else ""
        if kind not in _SYNTAX:
            word = {"Set": "SETTINGS", "ColumnsApplyTransformer": "APPLY"}.get(kind, kind)
            raise UsageError(f"A query cannot use {word}.")
        if kind == "Function":
            self._check_call(node, as_table=parent.kind == "TableExpression")
        # `x IN y` names a table with what looks like a column.
        among = kind == "Identifier" and node.place > 0 and _IN.fullmatch(caller)
        if among or kind == "TableIdentifier":
            # A plain word that is no table's name can only be a view, or one of the query's own.
            for one in self._meanings(name):
                if one in self._tables or not one.isidentifier():
                    raise UsageError(f"There is no table {one}. {THE_VIEWS}")
        if kind == "Identifier" and self._categories.get(caller) in _TAKING_FUNCTIONS:
            for one in map(str.lower, self._meanings(name)):
                if one in self._categories and not self._is_harmless(one):
                    raise UsageError(f"{one} is a function that a query cannot use. Rename it.")

    def _meanings(self, name: str) -> list[str]:
        """The name, and all that it may be an alias of."""
        found = [name]
        for one in found:
            found += self._aliases[one].difference(found)
        return found

    def _check_call(self, node: _Node, as_table: bool) -> None:
        name = node.name.lower()
        if name == "whole":
            raise UsageError("whole() works only on a local store. Use: afterlog show --json")
        if name == "lambda" and node.alias:
            raise UsageError("A query cannot name a lambda. Write it where it is used.")
        if name in _MADE_UP_TABLES if as_table else self._is_harmless(name):
            return
        if as_table or name in self._categories:
            raise UsageError(f"A query cannot use {node.name}(). {_ONLY_READS}")
        raise UsageError(f"There is no function {node.name}() that a query can use in ClickHouse.")

    def _is_harmless(self, name: str) -> bool:
        if name in _RUNNING_TEXT:
            return False
        if name in self._categories:
            category = self._categories[name]
            is_listed = category in _CATEGORIES or category == _UNFILED_CATEGORY
            return is_listed or (category is not None and name in _OTHER_FUNCTIONS)
        return name in _OTHER_FUNCTIONS or any(
            category == "Aggregate Functions"
            and name.startswith(base)
            and _COMBINATORS.fullmatch(name, len(base))
            for base, category in self._categories.items()
        )


def _nodes(tree: str) -> Iterator[tuple[_Node, _Node, _Node]]:
    """Each node of an indented syntax tree, with its parent and its grandparent."""
    path = [_Node(), _Node()]
    for line in filter(None, map(_NODE.fullmatch, tree.split("\n"))):
        indent, kind, name, alias = line.groups()
        depth = len(indent) + 2
        place = path[depth].place + 1 if depth < len(path) else 0
        path[depth:] = [_Node(kind, name, alias, place)]
        yield path[-1], path[-2], path[-3]
