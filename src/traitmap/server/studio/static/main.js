// Start the page, and decide what to recompute after each change.
import { select, selectAll } from "./vendor/libraries.min.js";
import { cancelComputations, clearCancellation, computeResult, createChannel, isNewLaunch, sendRequest } from "./api.js";
import { renderErrors, resetEditor, synchronizeEditor } from "./editor.js";
import { confirmReplacement, connectFileControls, getNudgeFields } from "./files.js";
import { drawForecast, drawNudge, renderNudgeTargets, renderPinning } from "./forecast.js";
import { reportErrors, showPageError } from "./format.js";
import { drawMap, getSelectedUser, renderMapControls } from "./map.js";
import { renderPopulation, renderSliders } from "./sliders.js";
import { actions, buildQuery, design, hasUnsavedChanges, persistState, restoreState, state } from "./state.js";
import { drawTimelines } from "./timeline.js";

const TYPING_DELAY_MS = 350;
const SETTLING_DELAY_MS = 120;
const ABORT_INTERVAL_MS = 3000;
const TABS = ["numbers", "users", "rules"];

let version = 0; // It increases with each change that outdates the results.
let finalMapVersion = -1;
let needsResults = true;
let typingTimer;
let settlingTimer;

const canCompute = () => design.description !== null && design.errors.length === 0;

function showMessages(panel, kind, messages) {
  panel.classed("has-error", kind === "error").select(".messages").selectAll("p").data(messages).join("p")
    .attr("class", `callout ${kind}`).text((message) => message.message ?? message);
}

/** Return a channel that draws an operation's result in its panel, unless the result is stale. */
function createResultChannel(operation, draw, getFields = () => ({})) {
  const panel = select(`#${operation}-panel`);
  return createChannel(async () => {
    if (!canCompute()) return;
    const [requestVersion, query] = [version, buildQuery(getFields())];
    // A draft is drawn even if the slider has moved on, so that the map follows it.
    const isStale = () => (query.is_draft ? finalMapVersion >= requestVersion : version !== requestVersion);
    const controller = new AbortController(); // The server kills an aborted computation.
    const timer = setInterval(() => version === requestVersion || controller.abort(), ABORT_INTERVAL_MS);
    const result = await computeResult(operation, query, controller.signal).catch((error) => error);
    clearInterval(timer);
    if (controller.signal.aborted || isStale()) return;
    if (!query.is_draft) panel.attr("aria-busy", false);
    if (result.is_canceled) return;
    if (operation === "map" && !query.is_draft) finalMapVersion = requestVersion;
    if (result instanceof Error) return showMessages(panel, "error", [result]);
    showMessages(panel, "warning", result.warnings ?? []);
    draw(result);
    panel.classed("is-draft", Boolean(query.is_draft));
  });
}

function showMap(result) {
  drawMap(result);
  renderNudgeTargets();
}

function showNudge(result) {
  drawNudge(result);
  document.querySelector("#nudge-result").scrollIntoView({ block: "nearest" });
}

const requestDraftMap = createResultChannel("map", showMap, () => ({ is_draft: true }));
const requestMap = createResultChannel("map", showMap);
const requestTimeline = createResultChannel("timeline", drawTimelines, () => ({ point: getSelectedUser() }));
const requestForecast = createResultChannel("forecast", drawForecast);
const requestNudge = createResultChannel("nudge", showNudge, getNudgeFields);

/** Write the sliders' values into the text, and show its errors or its controls. */
const requestDescription = createChannel(async () => {
  const query = buildQuery();
  const description = await computeResult("describe", query).catch(showPageError);
  if (!description || state.text !== query.design.text || (state.upload?.key ?? null) !== query.people.upload) return;
  for (const [name, value] of Object.entries(query.design.values)) if (state.values[name] === value) delete state.values[name];
  needsResults ||= design.errors.length > 0;
  [state.text, design.errors] = [description.text, description.errors];
  synchronizeEditor();
  renderErrors();
  if (!design.errors.length) {
    design.description = description;
    select("#world-description").text(description.description || description.name);
    renderSliders();
    renderPopulation();
    renderMapControls();
    renderPinning();
    if (needsResults) refreshResults();
    needsResults = false;
  } else if (!design.description) {
    select("#world-description").text("");
    selectTab("rules");
  }
  document.body.classList.toggle("has-no-design", !design.description);
  recordChange();
});

function refreshResults() {
  version++;
  clearCancellation();
  recordChange();
  if (!canCompute()) return;
  renderPinning();
  clearNudge();
  selectAll("#map-panel, #forecast-panel, #timeline-panel").attr("aria-busy", true);
  requestDraftMap();
  clearTimeout(settlingTimer);
  settlingTimer = setTimeout(() => [requestForecast, requestMap, requestTimeline].forEach((request) => request()), SETTLING_DELAY_MS);
}

function clearNudge() {
  drawNudge(null);
  showMessages(select("#nudge-panel"), "warning", []);
}

function refreshDesign() {
  version++;
  needsResults = true;
  clearCancellation();
  recordChange();
  return requestDescription();
}

function recordChange() {
  select("#document-name").text(state.file.name);
  select("#save-status").text(hasUnsavedChanges() ? "Unsaved changes" : state.file.revision ? "Saved" : "Not saved yet");
  if (!hasUnsavedChanges()) select("#draft-notice").property("hidden", true);
  document.title = `${state.file.name} · traitmap studio`;
  try {
    persistState();
  } catch {
    showPageError(new Error("This browser cannot keep your changes through a reload. Save the file often."));
  }
}

function editText(text) {
  Object.assign(state, { text, values: {} });
  recordChange();
  clearTimeout(typingTimer);
  typingTimer = setTimeout(refreshDesign, TYPING_DELAY_MS);
}

function replaceText(text) {
  Object.assign(state, { text, values: {} });
  synchronizeEditor();
  return refreshDesign();
}

function showFile(file) {
  Object.assign(state, { file, text: file.text, values: {}, sliderRanges: {} });
  resetEditor();
  return refreshDesign();
}

function selectTab(name) {
  state.tab = name;
  for (const tab of TABS) {
    select(`#tab-${tab}`).attr("aria-selected", tab === name).attr("tabindex", tab === name ? 0 : -1);
    select(`#${tab}`).property("hidden", tab !== name);
  }
}

async function pinDesign() {
  await requestDescription();
  if (Object.keys(state.values).length) return; // The request was canceled.
  if (!canCompute()) throw new Error("Fix the errors in the rules before you pin this design.");
  const { parameters, rules_digest } = design.description;
  const values = Object.fromEntries(parameters.map(({ name, value }) => [name, value]));
  state.pinned = { name: state.file.name, text: state.text, values, rules_digest };
  refreshResults();
}

/** Return to the pinned design. One from another file is opened as a copy. */
async function restorePinnedDesign() {
  const { name, text } = state.pinned;
  if (name === state.file.name) await replaceText(text); // The editor's history can undo it.
  else if (await confirmReplacement()) await showFile({ name, text, revision: null });
}

function connectControls() {
  TABS.forEach((tab, index) => select(`#tab-${tab}`).on("click", () => selectTab(tab)).on("keydown", ({ key }) => {
    const step = { ArrowRight: 1, ArrowLeft: TABS.length - 1 }[key];
    if (!step) return;
    selectTab(TABS[(index + step) % TABS.length]);
    document.querySelector(`#tab-${state.tab}`).focus();
  }));
  select("#pin").on("click", reportErrors(pinDesign));
  select("#restore-pinned").on("click", reportErrors(restorePinnedDesign));
  select("#unpin").on("click", () => {
    state.pinned = null;
    refreshResults();
    document.querySelector("#pin").focus();
  });
  select("#find-nudge").on("click", requestNudge);
  selectAll("#nudge-target, #nudge-effect").on("change", requestNudge);
  select("#cancel").on("click", reportErrors(() => {
    clearTimeout(settlingTimer);
    return cancelComputations();
  }));
  select("#resume").on("click", refreshDesign);
  selectAll("[data-section]").on("click", ({ target }) => document.getElementById(target.dataset.section).scrollIntoView());
  connectFileControls();
  let previousWidth = 0;
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width === previousWidth) return;
    previousWidth = contentRect.width;
    requestAnimationFrame(() => [drawMap, drawForecast].forEach((draw) => draw()));
  }).observe(document.querySelector("#explore"));
  addEventListener("pagehide", persistState);
}

async function startStudio() {
  const workspace = await sendRequest("workspace");
  const isRestored = restoreState(workspace);
  connectControls();
  selectTab(state.tab);
  if (isRestored && (hasUnsavedChanges() || !(isNewLaunch || state.file.revision))) {
    select("#draft-notice").property("hidden", !isNewLaunch);
    select("#discard-draft").on("click", reportErrors(async () => (await confirmReplacement()) && showLatestVersion(workspace, workspace.document)));
    resetEditor();
    return refreshDesign();
  }
  // Without unsaved changes, the disk has the latest version, and a launch opens its own world.
  return showLatestVersion(workspace, isRestored && !isNewLaunch ? state.file : workspace.document);
}

async function showLatestVersion(workspace, { name, revision }) {
  const isOnDisk = revision && workspace.files.includes(name);
  return showFile(isOnDisk ? await sendRequest("open", { kind: "file", name }) : workspace.document);
}

Object.assign(actions, {
  commitValues: requestDescription,
  editText,
  recordChange,
  refreshDesign,
  refreshResults,
  refreshTimeline: requestTimeline,
  selectTab,
  showFile,
});
reportErrors(startStudio)();
