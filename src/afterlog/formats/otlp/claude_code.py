"""Claude Code's OpenTelemetry spans, where only a tool call's children show that it failed."""

from afterlog.model.records import END, Record

_EXECUTION = "claude_code.tool.execution"
_PERMISSION = "claude_code.tool.blocked_on_user"


def copy_outcomes_to_tools(records: list[Record]) -> None:
    """Mark each tool call as failed or denied if its child span was.

    A child ends just before its tool call does, so the two are nearly always in one request.
    """
    children = [record for record in records if record.name in (_EXECUTION, _PERMISSION)]
    ends = {record.span: record for record in records if record.type == END} if children else {}
    for child in children:
        if not (tool := ends.get(child.parent)):
            continue
        if child.status == "error":
            tool.status, tool.error = "error", child.error
        elif child.data and child.data.get("decision") == "reject":
            tool.status, tool.error = "cancelled", "denied"
