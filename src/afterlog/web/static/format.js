// Format amounts and times in the same way as the command line.

const twoDigits = (number) => String(number).padStart(2, "0");
const dateFormat = (options) => new Intl.DateTimeFormat("en-GB", { hourCycle: "h23", ...options });

const CLOCK = { hour: "2-digit", minute: "2-digit" };
const DAY = dateFormat({ day: "numeric", month: "short" });
const DATE = dateFormat({ day: "numeric", month: "short", year: "numeric" });
const MINUTE = dateFormat(CLOCK);
const SECOND = dateFormat({ ...CLOCK, second: "2-digit" });
const MILLISECOND = dateFormat({ ...CLOCK, second: "2-digit", fractionalSecondDigits: 3 });

export const integer = new Intl.NumberFormat("en-US").format;
const dollars = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" }).format;

export function duration(ms) {
  if (ms == null) return "?";
  if (ms > 0 && ms < 0.1) return "<0.1ms";
  if (ms < 999.5) return `${ms.toFixed(ms > 0 && ms < 9.95 ? 1 : 0)}ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)}s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours >= 48) return `${Math.floor(hours / 24)}d${twoDigits(hours % 24)}h`;
  return hours ? `${hours}h${twoDigits(minutes % 60)}m` : `${minutes}m${twoDigits(seconds % 60)}s`;
}

export function count(number) {
  if (number == null) return "";
  if (number >= 999.95e6) return `${(number / 1e9).toFixed(1)}B`;
  if (number >= 999.95e3) return `${(number / 1e6).toFixed(1)}M`;
  return number >= 1000 ? `${(number / 1e3).toFixed(1)}k` : String(number);
}

export function money(usd) {
  if (usd == null) return "";
  if (usd > 0 && usd < 0.01) return usd >= 0.00005 ? `$${usd.toFixed(4)}` : "<$0.0001";
  return dollars(usd);
}

export function size(bytes) {
  if (bytes == null) return "";
  if (bytes >= 1e6) return `${(bytes / 1e6).toFixed(1)} MB`;
  return bytes >= 1e3 ? `${(bytes / 1e3).toFixed(1)} kB` : `${bytes} B`;
}

/** Drop trailing zeros from an axis label: `5m00s` becomes `5m`. */
export const trimZeros = (text) => text.replace(/\.0+(?!\d)|(?<=[a-z])00[a-z]$/, "");

export const percentage = (fraction) =>
  fraction > 0 && fraction < 0.005 ? "<1%" : `${Math.round(fraction * 100)}%`;

export const plural = (number, noun) => `${integer(number)} ${noun}${number === 1 ? "" : "s"}`;

export const day = (time) => DAY.format(new Date(time));

export const date = (time) => DATE.format(new Date(time));

/** Format the time of day, to the minute, second or millisecond that `precisionMs` needs. */
export const clock = (time, precisionMs = 1000) => clockFormat(precisionMs).format(new Date(time));

function clockFormat(precisionMs) {
  if (precisionMs >= 60_000) return MINUTE;
  return precisionMs >= 1000 ? SECOND : MILLISECOND;
}

export const dateTime = (time, precisionMs) => `${date(time)}, ${clock(time, precisionMs)}`;

export function age(time) {
  const minutes = Math.floor((Date.now() - new Date(time)) / 60_000);
  if (minutes < 0 || minutes >= 7 * 1440) return date(time);
  if (minutes >= 1440) return `${Math.floor(minutes / 1440)}d ago`;
  if (minutes >= 60) return `${Math.floor(minutes / 60)}h ago`;
  return minutes ? `${minutes}m ago` : "just now";
}

/** The start of a run's id, up to its random digits. The rule is that of `short_id` in Python. */
export function shortId(id) {
  if (id.slice(8, 16) === "00000000") return id.slice(16, 20) === "0000" ? id : id.slice(0, 24);
  const time = parseInt(id.slice(0, 12), 16);
  return id.slice(0, time >= Date.UTC(2024, 0) && time <= Date.now() + 86_400_000 ? 18 : 8);
}

/** Format a run's duration, with `+` if it has not ended. */
export const runDuration = (run) => duration(run.wall_ms) + (run.duration_ms == null ? "+" : "");

/** Format a cost, with `+` if it is only a lower bound. */
export const cost = ({ cost_usd, lower_bound }) =>
  money(cost_usd) + (cost_usd != null && lower_bound ? "+" : "");

export const tokens = ({ input, output, cache_read, cache_write }) =>
  input == null ? "" : count(input + output + cache_read + cache_write);
