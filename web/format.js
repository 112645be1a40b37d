// Turns numbers and bytes into text, and back.

const short = (number) => String(Number(number.toPrecision(3)));

export function seconds(value) {
  if (typeof value !== "number") return "–";
  return Math.abs(value) < 1 ? `${short(value * 1000)} ms` : `${short(value)} s`;
}

export function size(bytes) {
  if (typeof bytes !== "number") return "–";
  const units = ["B", "KiB", "MiB", "GiB"];
  let step = 0;
  while (step < units.length - 1 && bytes / 1024 ** step >= 1000) step++; // three digits would round 1018 to 1020
  return `${short(bytes / 1024 ** step)} ${units[step]}`;
}

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const when = (date) => new Date(date).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export const randomId = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(16).padStart(8, "0");

export const toBase64 = (blob) => new Promise((resolve, reject) => {
  const reader = new FileReader();
  reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
  reader.onerror = () => reject(reader.error);
  reader.readAsDataURL(blob);
});

export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}
