// Keeps work in this browser, so that it outlives a reload, a crash or a closed tab.

/** Each shelf holds its newest records, up to this many. */
const SHELVES = { runs: 30, drafts: 10, attachments: 10, reports: 2 };

const answer = (request) => new Promise((resolve, reject) => {
  request.onsuccess = () => resolve(request.result);
  request.onerror = () => reject(request.error);
});

let opening;

function open() {
  const request = indexedDB.open("agent-sandbox", 1);
  request.onupgradeneeded = () => {
    for (const name of Object.keys(SHELVES)) request.result.createObjectStore(name, { keyPath: "id" }).createIndex("at", "at");
  };
  return answer(request);
}

async function shelf(name, mode) {
  const database = await (opening ??= open());
  return database.transaction(name, mode).objectStore(name);
}

async function change(name, steps) {
  try {
    const records = await shelf(name, "readwrite");
    await new Promise((resolve, reject) => {
      records.transaction.oncomplete = resolve;
      records.transaction.onabort = () => reject(records.transaction.error);
      steps(records);
    });
  } catch (error) {
    dispatchEvent(new CustomEvent("unkept", { detail: error?.message || "its storage is full or turned off" }));
  }
}

/** Stores a record under its `id`. It never throws: a failure is an "unkept" event. */
export const keep = (name, record) => change(name, (records) => {
  records.put({ at: Date.now(), ...record });
  records.index("at").getAllKeys().onsuccess = ({ target }) => {
    for (const id of target.result.slice(0, -SHELVES[name])) records.delete(id);
  };
});

export const forget = (name) => change(name, (records) => records.clear());

/** A shelf's records, newest first. */
export async function kept(name) {
  try {
    return (await answer((await shelf(name, "readonly")).index("at").getAll())).reverse();
  } catch {
    return [];
  }
}
