// The top of the detail pane: when a span ran, what it used, and where it came from.

import { h } from "./dom.js";
import { embedded } from "./embedded.js";
import { dateTime, integer, plural } from "./format.js";
import { highlight } from "./highlight.js";
import { runHref } from "./router.js";
import { copyButton, tag } from "./widgets.js";

const TOKENS = { input: "in", cache_read: "cache read", cache_write: "cache write", output: "out" };
const CHECK_TONES = { passed: "ok", failed: "error" };

/** The fields of a span's data that the facts show, if they are text. */
export const FACT_FIELDS = ["model", "agent", "stage", "api", "server", "provider"];

export const checkTag = (check) => tag(check ?? "result unknown", CHECK_TONES[check]);

export function facts(step) {
  const data = Object.fromEntries(step.data.filter(([, content]) => typeof content === "string"));
  const { inside } = step;
  const entries = {
    Started: dateTime(step.start, 1),
    Took: step.duration_ms != null && took(step),
    Check: step.check_kinds.length > 0 && checkResult(step),
    Model: highlight(data.model),
    API: highlight([data.api, data.provider, data.server].filter(Boolean).join(" · ")),
    Replay: step.replay_of && replay(step.replay_of),
    Calls: inside && calls(inside),
    Tokens: step.usage ? tokens(step.usage) : inside?.formatted.tokens,
    Cost: cost(step),
    Agent: highlight(data.agent ?? step.agent),
    Stage: highlight(data.stage ?? step.stage),
    Source: step.source,
    Span: [h("code", step.id), copyButton(step.id, "Copy the span's id")],
  };
  return h(
    "dl.facts",
    Object.entries(entries).map(([name, fact]) => Boolean(fact) && [h("dt", name), h("dd", fact)]),
  );
}

const took = ({ formatted, is_derived }) => [
  formatted.duration_ms,
  is_derived && h("span.muted", " until the next model call. It is known only from the messages."),
];

const checkResult = ({ check, check_kinds, check_line }) => [
  checkTag(check),
  ` ${check_kinds.join(", ")}`,
  check_line && [": ", check_line],
];

const calls = ({ model_calls, tool_calls }) =>
  [model_calls && plural(model_calls, "model call"), tool_calls && plural(tool_calls, "tool call")]
    .filter(Boolean)
    .join(" · ");

function replay({ run, span }) {
  if (!span) return "refused, since the recording has no such call";
  const call = "the recorded call";
  return [
    "answered from ",
    run && !embedded ? h("a", { href: runHref(run, { span }) }, call) : call,
  ];
}

function cost({ replay_of, duplicate, usage, formatted, inside }) {
  if (replay_of) return "nothing, since no model was asked";
  if (duplicate && usage) return "counted elsewhere";
  const hasCalls = usage || inside?.model_calls;
  return formatted?.cost_usd || inside?.formatted.cost_usd || (hasCalls && "not known");
}

function tokens(usage) {
  const counts = Object.entries(TOKENS)
    .filter(([key]) => usage[key] || (usage[key] === 0 && !key.startsWith("cache")))
    .map(([key, label]) => `${integer(usage[key])} ${label}`);
  return counts.join(" · ") + (usage.partial ? ", at least" : "");
}
