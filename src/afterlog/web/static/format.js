// Dates and times in the reader's time zone, and whole numbers. Whatever is rounded, such as money
// or a duration, comes from the server as text, under `formatted`.

const dateFormat = (options) => new Intl.DateTimeFormat("en-GB", { hourCycle: "h23", ...options });

const CLOCK = { hour: "2-digit", minute: "2-digit" };
const DAY = dateFormat({ day: "numeric", month: "short" });
const DATE = dateFormat({ day: "numeric", month: "short", year: "numeric" });
const MINUTE = dateFormat(CLOCK);
const SECOND = dateFormat({ ...CLOCK, second: "2-digit" });
const MILLISECOND = dateFormat({ ...CLOCK, second: "2-digit", fractionalSecondDigits: 3 });

export const integer = new Intl.NumberFormat("en-US").format;

export const plural = (number, noun) => `${integer(number)} ${noun}${number === 1 ? "" : "s"}`;

export const day = (time) => DAY.format(new Date(time));

export const date = (time) => DATE.format(new Date(time));

/** Format the month of a date such as `2027-01-02`, or a month such as `2027-01`. */
export const month = (text, length = "long") =>
  dateFormat({ month: length, year: "numeric" }).format(new Date(noon(`${text.slice(0, 7)}-01`)));

/** Return a date's local noon. With no time it would be read as UTC, and could be the day before. */
export const noon = (text) => `${text}T12:00`;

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
