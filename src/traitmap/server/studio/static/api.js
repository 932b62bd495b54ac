// Requests to the server, and the channels that drop stale ones.
import { select } from "./vendor/libraries.min.js";

const ACTIVITY_DELAY_MS = 1200;

const linkToken = new URLSearchParams(location.hash.slice(1)).get("token");
export const isNewLaunch = linkToken !== null && linkToken !== sessionStorage.getItem("token");
if (linkToken) {
  sessionStorage.setItem("token", linkToken);
  history.replaceState(null, "", "/");
}
addEventListener("hashchange", () => location.reload()); // The link of a later launch was opened.

/** POST `body`, and return the JSON. An error has the response's `status` and fields. */
export async function sendRequest(path, body = {}, signal = null) {
  const headers = { "Content-Type": "application/json", Authorization: `Bearer ${sessionStorage.getItem("token")}` };
  const response = await fetch(`/api/${path}`, { method: "POST", headers, body: JSON.stringify(body), signal }).catch(() => {
    throw new Error("The studio has stopped. Your work is kept in this browser. Run traitmap studio again.");
  });
  const content = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(content.detail), content, { status: response.status });
  return content;
}

/** POST a file that the user chose. */
export async function uploadFile(path, file) {
  if (file.size > 1e8) throw new Error(`${file.name} is over the limit of 100 MB.`);
  const url = await new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result), onerror: () => reject(reader.error) });
    reader.readAsDataURL(file);
  });
  return sendRequest(path, { name: file.name, content: url.split(";base64,")[1] ?? "" });
}

let runningCount = 0;
let activityTimer;
let cancelCount = 0;

/** Run an operation in a worker, and offer to cancel it once it takes long. */
export async function computeResult(operation, query, signal) {
  if (runningCount++ === 0) scheduleActivity();
  try {
    return await sendRequest(`compute/${operation}`, query, signal);
  } finally {
    if (--runningCount === 0) {
      clearTimeout(activityTimer);
      if (!document.body.classList.contains("is-canceled")) select("#activity").property("hidden", true);
    }
  }
}

function scheduleActivity() {
  activityTimer = setTimeout(() => showActivity(false), ACTIVITY_DELAY_MS);
}

function showActivity(isCanceled) {
  document.body.classList.toggle("is-canceled", isCanceled);
  select("#activity").property("hidden", false).select("span").text(isCanceled ? "Canceled. The results are out of date." : "Calculating…");
  select("#cancel").property("hidden", isCanceled);
  select("#resume").property("hidden", !isCanceled);
}

export async function cancelComputations() {
  cancelCount++;
  clearTimeout(activityTimer);
  showActivity(true);
  document.querySelector("#resume").focus();
  await sendRequest("cancel");
}

export function clearCancellation() {
  if (!document.body.classList.contains("is-canceled")) return;
  document.body.classList.remove("is-canceled");
  select("#activity").property("hidden", true);
}

/**
 * Return a function that runs `task`, one call at a time. Calls made meanwhile become one, which
 * reads the state when it starts. The returned promise settles when no call is left.
 */
export function createChannel(task) {
  let running = null;
  let requestedAt = null; // The `cancelCount` of the waiting call.
  async function drainCalls() {
    try {
      while (requestedAt === cancelCount) {
        requestedAt = null;
        await task();
      }
    } finally {
      running = null;
    }
  }
  return () => {
    requestedAt = cancelCount;
    return (running ??= Promise.resolve().then(drainCalls));
  };
}
