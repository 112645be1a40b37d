// Turns numbers and bytes into text, and back.

const short = (number) => String(Number(number.toPrecision(3)));

export function seconds(value) {
  if (typeof value !== "number") return "–";
  return Math.abs(value) < 1 ? `${short(value * 1000)} ms` : `${short(value)} s`;
}

export function size(bytes) {
  if (typeof bytes !== "number") return "–";
  const units = ["B", "KiB", "MiB", "GiB"];
  const step = Math.min(units.length - 1, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${short(bytes / 1024 ** step)} ${units[step]}`;
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export function toBase64(bytes) {
  let binary = "";
  for (let at = 0; at < bytes.length; at += 0x8000) binary += String.fromCharCode(...bytes.subarray(at, at + 0x8000));
  return btoa(binary);
}

export const fromBase64 = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
