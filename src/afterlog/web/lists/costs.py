"""What cost most: the dearest runs, models, scopes or values of a label."""

from typing import Annotated, Any

from afterlog.analysis.cost import CostRow
from afterlog.operations.context import StoreContext
from afterlog.operations.declaration import Help
from afterlog.operations.reading.cost import CostRequest, cost
from afterlog.render import units
from afterlog.render.cost import cost_text
from afterlog.web.lists.request import ListRequest


class CostListRequest(ListRequest, frozen=True, kw_only=True):
    by: Annotated[str, Help("A row for each run, model, scope, or value of a label.")]
    limit: Annotated[int, Help("At most this many.")] = 50


def cost_list(context: StoreContext, request: CostListRequest) -> dict[str, Any]:
    """The dearest groups of model calls, each with its part of the whole, and how many others."""
    filters = request.zoned_filters()
    spent = cost(context, CostRequest(by=request.by, filters=filters, limit=request.limit))
    rows = [_row(row, spent.total) for row in spent.rows]
    return {"by": spent.by, "rows": rows, "omitted": spent.omitted}


def _row(row: CostRow, total: CostRow) -> dict[str, Any]:
    share = row.cost_usd / total.cost_usd if row.cost_usd and total.cost_usd else None
    return {
        "key": row.key,
        "name": row.name,
        "calls": row.calls,
        "tokens": units.count(row.tokens.total),
        "amount": row.cost_usd,
        "cost": cost_text(row),
        "percent": units.percent(share),
    }
