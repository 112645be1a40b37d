// Calls the server with this tab's token.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasToken = () => sessionStorage.getItem("token") !== null;
export const setToken = (token) => sessionStorage.setItem("token", token.trim());

async function send(path, { body, signal, accept = "application/json" } = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem("token")}`, Accept: accept };
  if (body) headers["Content-Type"] = "application/json";
  let response;
  try {
    response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal });
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw new ApiError(0, "The server did not answer. Is agent-sandbox serve still running?");
  }
  if (response.ok) return response;
  if (response.status === 401) dispatchEvent(new Event("unauthorized"));
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.error ?? `The server answered ${response.status}.`);
}

export const call = async (path, options) => (await send(path, options)).json();

/** Yields each line of a JSON Lines answer as it arrives. */
export async function* lines(path, options) {
  const response = await send(path, { ...options, accept: "application/x-ndjson" });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const read = () => reader.read().catch((error) => {
    throw options.signal?.aborted ? error : new ApiError(0, "The connection to the server was lost.");
  });
  let rest = "";
  for (let chunk = await read(); !chunk.done; chunk = await read()) {
    const complete = chunk.value.split("\n");
    complete[0] = rest + complete[0];
    rest = complete.pop();
    for (const line of complete) if (line.trim()) yield JSON.parse(line);
  }
}
