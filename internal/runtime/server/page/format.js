// Formats numbers for people to read.

// formatInteger gives "1,234,567".
export const formatInteger = (n) => Math.round(n).toLocaleString("en");

// formatCompact gives "1.23M".
export const formatCompact = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });

// formatCount gives "1 record" or "2 records".
export const formatCount = (n, noun) => `${formatInteger(n)} ${noun}${n === 1 ? "" : "s"}`;

// roundForDisplay keeps one decimal place below 10, and none from 10 on.
const roundForDisplay = (n) => Number(n.toFixed(n < 10 ? 1 : 0));

// durationUnits lists the units above a second, largest first, each with its length in seconds.
export const durationUnits = [["d", 86400], ["h", 3600], ["min", 60]];

// formatDuration uses the largest unit that fits at least twice, so it gives "90 s" but "3 min".
export function formatDuration(seconds) {
  for (const [unit, size] of durationUnits) {
    if (seconds >= 2 * size) return `${Math.round(seconds / size)} ${unit}`;
  }
  if (seconds > 0 && seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return `${roundForDisplay(seconds)} s`;
}

// formatBytes gives "1.5 MiB".
export function formatBytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${roundForDisplay(n / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
