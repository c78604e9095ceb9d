// A model call's prompt and reply, as a conversation.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { containsHighlight, highlight } from "./highlight.js";
import { icon } from "./icons.js";
import { fields, text, value } from "./values.js";
import { kindIcon, showOnRequest } from "./widgets.js";

const RECENT_MESSAGES = 5;
const SHORT_MESSAGE = 400;
const PART_LABELS = { thinking: "Thinking", result: "Tool result" };

/** Render a list of messages. In a long one, all but the most recent start out hidden. */
export function chat(messages) {
  const old = messages.slice(0, -RECENT_MESSAGES);
  const earlier = old.length > 1 && !containsHighlight(old) ? old : [];
  const label = `Show ${plural(earlier.length, "earlier message")}`;
  return h(
    ".chat",
    earlier.length > 0 && showOnRequest(label, () => earlier.map(message)),
    messages.slice(earlier.length).map(message),
  );
}

/** Render one message. Long system prompts start collapsed, since they repeat in every call. */
function message({ role, name, reply, parts, more }) {
  const isInstruction = role === "system" || role === "developer";
  const open =
    !isInstruction || JSON.stringify(parts).length < SHORT_MESSAGE || containsHighlight(parts);
  const preview = typeof parts[0]?.value === "string" && parts[0].value.slice(0, 200);
  return h(
    "details.message",
    { open, "data-field": reply ? "output" : "input", "data-role": role, "data-reply": reply },
    h(
      "summary",
      h("span.role", highlight(role)),
      name && h("span", highlight(name)),
      reply && h("span", "reply"),
      h("span.start", preview),
      icon("chevron"),
    ),
    parts.map(part),
    otherFields(more),
  );
}

function part({ form, name, value: content, more }) {
  const isProse = typeof content === "string" && (form === "text" || form === "thinking");
  return h(
    ".part",
    { "data-form": form },
    PART_LABELS[form] && h("span.key", PART_LABELS[form]),
    name && h(".callee", kindIcon("tool"), h("span", highlight(name))),
    isProse ? text(content, renderFences) : content != null && value(content),
    otherFields(more),
  );
}

const otherFields = (pairs) =>
  pairs?.length > 0 &&
  h(
    "details.other",
    { open: containsHighlight(pairs) },
    h("summary", pairs.map(([key]) => key).join(", ")),
    fields(pairs),
  );

/** Render fenced code as code. The fences stay, since this is exactly what the model saw. */
const renderFences = (prose) =>
  prose
    .split(/(^```[^]*?(?:\n```|(?![^])))/m)
    .map((piece, index) => (index % 2 ? h("code", highlight(piece)) : highlight(piece)));
