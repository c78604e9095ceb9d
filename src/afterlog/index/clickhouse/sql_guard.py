"""Validate a user's SQL query against an allowlist.

Read-only mode alone still allows `file()` and every other table. So ClickHouse first parses the
query, and it runs only if every node of the syntax tree is allowed here. Anything that a later
ClickHouse adds is refused, unless it is a function in an allowed category.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from afterlog.index.clickhouse.conditions import QueryParameters
from afterlog.index.clickhouse.engine import Engine
from afterlog.index.clickhouse.sql_text import windows_as_queries
from afterlog.index.sql_views import VIEWS
from afterlog.model.errors import UsageError

VIEWS_HINT = "The views are runs, spans and events."
_READ_ONLY_HINT = "A query can only read. Use SELECT on the views runs, spans and events."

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
_UNCATEGORISED_FUNCTIONS = re.compile(
    r"""and|or|not|xor|(global)?(not)?(null)?in|(not)?i?like|cast|accuratecast\w*|date|datediff
    |to(u?int|float|decimal|date|time|ipv|interval|unixtimestamp)\w*
    |to(string|fixedstring|jsonstring|uuid|bool|isoweek|lowcardinality)\w*
    |(parsedatetime|fromunixtimestamp|tumble|json|tuple|position|multisearch|multimatch)\w*
    |(countmatches|countsubstrings|hassubsequence|ngram|extract|decodeurl|encodeurl)\w*
    |match|map|mapfromarrays|mapupdate|mapadd|mapsubtract|dotproduct|sigmoid
    |path|pathfull|protocol|netloc|querystring|fragment|cutquerystring|cutfragment|cutwww""",
    re.VERBOSE,
)
"""Functions that belong in the allowed categories, but have no category in ClickHouse 25.8."""
_UNCATEGORISED = "Uncategorised"
_TABLE_FUNCTIONS = ("numbers", "zeros", "generate_series", "generateseries")
"""Not `values`: its columns are declared in a string, and may be computed."""
_EVALUATES_STRING = ("arrayreduce", "arrayreduceinranges")
"""They evaluate a string, such as 'quantile(1 / 2)', whose syntax is not in the tree."""
_TAKING_FUNCTIONS = ("Arrays", "Map")
"""The categories in which an argument may be a function's bare name: arrayMap(file, paths)."""

_COMBINATORS = re.compile(
    "(if|array|map|foreach|distinct|ordefault|ornull|resample|argmin|argmax|state|merge)*"
)
_IN = re.compile("(global)?(not)?(null)?in(ignoreset)?")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|`((?:[^`\\]|\\.)*)`""")
_TREE_MARKUP = re.compile(r"\\|\((alias|children) ")
_NODE = re.compile(
    r"(?P<indent> *)(?P<kind>\S+) ?(?P<name>.*?)"
    r"(?: \(alias (?P<alias>.*?)\))?(?: \(children \d+\))?"
)


class _Node(NamedTuple):
    """A node of the syntax tree. `position` is its index among its parent's children."""

    kind: str = ""
    name: str = ""
    alias: str | None = None
    position: int = 0


def validate(engine: Engine, query: str) -> str:
    """Return the query as ClickHouse formats it: one statement, with no comments.

    Raises:
        UsageError: It uses something that is not allowed.
        RefusedError: ClickHouse cannot parse it.
    """
    bind = QueryParameters()
    storable = query.encode(errors="backslashreplace").decode()
    select: str = engine.column(f"SELECT formatQuerySingleLine({bind(storable)})", bind)[0]
    if not re.match(r"\(*(SELECT|WITH) ", select):
        raise UsageError(_READ_ONLY_HINT)
    # The tree is printed with names unescaped, so a name with a line break could forge nodes.
    if unsafe_name := next(filter(_TREE_MARKUP.search, _QUOTED.findall(select)), None):
        raise UsageError(f"A query cannot use the name `{unsafe_name}`. Choose a plainer one.")
    # In parentheses, INTO OUTFILE and FORMAT are syntax errors.
    # ClickHouse 25.8 leaves windows out of the tree.
    windows = "".join(f", ({query})" for query in windows_as_queries(select))
    with engine.client() as client:
        explain = f"EXPLAIN AST SELECT *{windows} FROM (\n{select}\n)"
        tree = client.raw_query(explain, fmt="TabSeparatedRaw")
    nodes = list(_parse_tree(tree.decode(errors="replace")))
    checker = _NodeChecker(engine, [node for node, _, _ in nodes])
    for node, parent, grandparent in nodes:
        checker.check(node, parent, grandparent)
    return select


class _NodeChecker:
    """Checks nodes against the server's functions and tables, and the query's own aliases."""

    def __init__(self, engine: Engine, nodes: list[_Node]) -> None:
        query = """SELECT name, alias_to, if(is_aggregate, 'Aggregate Functions', categories),
                   origin = 'System' FROM system.functions"""
        functions = engine.rows(query)
        built_ins = {
            name: category
            or (_UNCATEGORISED if _UNCATEGORISED_FUNCTIONS.fullmatch(name.lower()) else "")
            for name, _, category, built_in in functions
            if built_in
        }
        self._categories = {
            name.lower(): built_ins.get(alias_to or name) for name, alias_to, *_ in functions
        }
        # A user's function may differ from a built-in one only in its letter case.
        self._categories |= {name.lower(): None for name, *_, built_in in functions if not built_in}
        query = "SELECT name FROM system.tables WHERE database = currentDatabase()"
        self._tables = set(engine.column(query)).difference(VIEWS)
        self._aliases: defaultdict[str, set[str]] = defaultdict(set)
        for node in nodes:
            if node.kind == "Identifier" and node.alias:
                self._aliases[node.alias].add(node.name)

    def check(self, node: _Node, parent: _Node, grandparent: _Node) -> None:
        """Raise UsageError if the node is not allowed."""
        kind, name = node.kind, node.name
        caller = grandparent.name.lower() if grandparent.kind == "Function" else ""
        if kind not in _SYNTAX:
            word = {"Set": "SETTINGS", "ColumnsApplyTransformer": "APPLY"}.get(kind, kind)
            raise UsageError(f"A query cannot use {word}.")
        if kind == "Function":
            self._check_call(node, as_table=parent.kind == "TableExpression")
        # `x IN y` names a table with what looks like a column.
        follows_in = kind == "Identifier" and node.position > 0 and _IN.fullmatch(caller)
        if follows_in or kind == "TableIdentifier":
            # A plain word that is no table's name can only be a view, or one of the query's own.
            for target in self._resolve_aliases(name):
                if target in self._tables or not target.isidentifier():
                    raise UsageError(f"There is no table {target}. {VIEWS_HINT}")
        if kind == "Identifier" and self._categories.get(caller) in _TAKING_FUNCTIONS:
            for target in map(str.lower, self._resolve_aliases(name)):
                if target in self._categories and not self._is_allowed(target):
                    raise UsageError(f"{target} is a function that a query cannot use. Rename it.")

    def _resolve_aliases(self, name: str) -> list[str]:
        """Return the name, and every name that it may be an alias of."""
        targets = [name]
        for target in targets:
            targets += self._aliases[target].difference(targets)
        return targets

    def _check_call(self, node: _Node, as_table: bool) -> None:
        name = node.name.lower()
        if name == "whole":
            raise UsageError("whole() works only on a local store. Use: afterlog show --json")
        if name == "lambda" and node.alias:
            raise UsageError("A query cannot name a lambda. Write it where it is used.")
        if name in _TABLE_FUNCTIONS if as_table else self._is_allowed(name):
            return
        if as_table or name in self._categories:
            raise UsageError(f"A query cannot use {node.name}(). {_READ_ONLY_HINT}")
        raise UsageError(f"There is no function {node.name}() that a query can use in ClickHouse.")

    def _is_allowed(self, name: str) -> bool:
        if name in _EVALUATES_STRING:
            return False
        if name in self._categories:
            category = self._categories[name]
            is_listed = category in _CATEGORIES or category == _UNCATEGORISED
            return is_listed or (category is not None and name in _OTHER_FUNCTIONS)
        return name in _OTHER_FUNCTIONS or any(
            category == "Aggregate Functions"
            and name.startswith(base)
            and _COMBINATORS.fullmatch(name, len(base))
            for base, category in self._categories.items()
        )


def _parse_tree(tree: str) -> Iterator[tuple[_Node, _Node, _Node]]:
    """Yield each node of an indented syntax tree, with its parent and its grandparent."""
    path = [_Node(), _Node()]
    for line in filter(None, map(_NODE.fullmatch, tree.split("\n"))):
        indent, kind, name, alias = line.groups()
        depth = len(indent) + 2
        position = path[depth].position + 1 if depth < len(path) else 0
        path[depth:] = [_Node(kind, name, alias, position)]
        yield path[-1], path[-2], path[-3]
