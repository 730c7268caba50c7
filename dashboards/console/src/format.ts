// How numbers, times and names are written.

export type Figure = number | null | undefined;

const none = "–";
const whole = new Intl.NumberFormat(undefined, { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const calendar = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

const known = (n: Figure): n is number => Number.isFinite(n);

export const count = (n: Figure) => (known(n) ? whole.format(n) : none);
export const short = (n: Figure) => (known(n) ? brief.format(Math.round(n * 100) / 100) : none);
export const rate = (n: Figure) => (known(n) ? `${short(n)}/s` : none);
export const plural = (n: number, noun: string) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export function bytes(n: Figure): string {
  if (!known(n)) return none;
  const power = Math.min(Math.floor(Math.log2(Math.max(Math.abs(n), 1)) / 10), 4);
  const scaled = n / 1024 ** power;
  return `${scaled >= 100 ? Math.round(scaled) : short(scaled)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function duration(seconds: Figure): string {
  if (!known(seconds)) return none;
  if (seconds > 0 && seconds < 1) return `${short(seconds * 1000)} ms`;
  const s = Math.max(Math.round(seconds), 0);
  const pair = (big: number, bigUnit: string, small: number, smallUnit: string) => {
    const rest = Math.floor((s % big) / small);
    return `${Math.floor(s / big)} ${bigUnit}${rest ? ` ${rest} ${smallUnit}` : ""}`;
  };
  if (s < 60) return `${s} s`;
  if (s < 3600) return pair(60, "min", 1, "s");
  return s < 86400 ? pair(3600, "h", 60, "min") : pair(86400, "d", 3600, "h");
}

export const localZone = calendar.resolvedOptions().timeZone;

export const moment = (time: string | number) => calendar.format(new Date(time));

/** The time of day, with the date unless that is today's. */
export function clock(time: string | number): string {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? date.toLocaleTimeString() : moment(time);
}

export const since = (time: string | number) => duration(Math.round((Date.now() - new Date(time).getTime()) / 1000));

/** Makes words of an identifier such as depth_rising. */
export const words = (id: string) => id.charAt(0).toUpperCase() + id.slice(1).replaceAll("_", " ");

/** Makes a sentence of an error of the server's. */
export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/** Leaves out the scheme of a queue, which is the usual kind of destination. */
export const bare = (destination: string) => destination.replace(/^queue:\/\//, "");
