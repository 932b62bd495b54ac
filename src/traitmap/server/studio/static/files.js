// Open and save files, load users, and download reports.
import { select, selectAll } from "./vendor/libraries.min.js";
import { computeResult, sendRequest, uploadFile } from "./api.js";
import { formatTitle, reportErrors } from "./format.js";
import { actions, buildQuery, hasUnsavedChanges, state } from "./state.js";

const STARTER = { name: "starter", title: "A new program", description: "A small walking program, with a comment on every part. Change it into your own.", is_program: true };

const openDialog = document.querySelector("#open-dialog");
let examples = null;

/** Show a dialog, and return the label of the chosen button. The first is the default. */
function askQuestion(heading, text, labels, fileName = null) {
  const dialog = select("#question-dialog").property("returnValue", "Cancel");
  dialog.select("h2").text(heading);
  dialog.select("p").text(text);
  dialog.select("label").property("hidden", fileName === null).select("input").property("value", fileName);
  dialog.select(".buttons").selectAll("button").data([...labels, "Cancel"]).join("button")
    .classed("primary", (_, index) => index === 0).attr("value", String).text(String);
  dialog.node().showModal();
  return new Promise((resolve) => dialog.on("close", () => resolve(dialog.property("returnValue"))));
}

/** Return whether the text may be replaced: it has no changes, or they were saved or discarded. */
export async function confirmReplacement() {
  if (!hasUnsavedChanges()) return true;
  const answer = await askQuestion("Save your changes first?", `${state.file.name} has changes that are not saved.`, ["Save", "Discard changes"]);
  return answer === "Save" ? saveFile() : answer !== "Cancel";
}

const openFile = reportErrors(async (loadFile) => {
  openDialog.close();
  if (await confirmReplacement()) await actions.showFile(await loadFile());
});

/** Save the text, and return whether it was saved. A file that differs on disk needs consent. */
async function saveFile(asksName = state.file.revision === null) {
  if (Object.keys(state.values).length) await actions.commitValues();
  let { name, revision } = state.file;
  if (asksName) {
    const { directory } = await sendRequest("workspace");
    if ((await askQuestion("Save the task", `It will be saved in ${directory}.`, ["Save"], name)) === "Cancel") return false;
    name = document.querySelector("#file-name").value.trim().replace(/(\.toml)?$/i, (suffix) => suffix || ".toml");
    if (name !== state.file.name) revision = null;
  }
  for (;;) {
    try {
      state.file = await sendRequest("save", { name, text: state.text, revision });
      actions.recordChange();
      return true;
    } catch (error) {
      if (error.status !== 409) throw error;
      const heading = revision ? `${name} has changed on disk` : `${name} already exists`;
      const labels = ["Save under another name", "Replace it", ...(revision ? ["Discard mine and reload"] : [])];
      const answer = await askQuestion(heading, "Nothing was saved. If you replace the file, what it holds now is lost.", labels);
      if (answer === labels[0]) return saveFile(true);
      if (answer === labels[2]) await actions.showFile(await sendRequest("open", { kind: "file", name }));
      if (answer !== labels[1]) return false;
      revision = error.revision;
    }
  }
}

function renderExamples(selector, entries) {
  const buttons = select(selector).html("").selectAll("button").data(entries).join("button")
    .on("click", (_, { name }) => openFile(() => sendRequest("open", { kind: "example", name })));
  buttons.append("strong").text((entry) => entry.title ?? formatTitle(entry.name));
  buttons.append("span").attr("class", "note").text((entry) => entry.description);
}

async function showOpenDialog() {
  const { directory, files } = await sendRequest("workspace");
  select(".directory").text(files.length ? directory : `${directory}, there are no task files yet.`);
  select("#files").selectAll("button").data(files).join("button").text(String)
    .on("click", (_, name) => openFile(() => sendRequest("open", { kind: "file", name })));
  openDialog.showModal();
  examples ??= [...(await computeResult("examples", { design: { text: "" } })), STARTER];
  renderExamples("#programs", examples.filter((entry) => entry.is_program));
  renderExamples("#research-tasks", examples.filter((entry) => !entry.is_program));
}

export function getNudgeFields() {
  return { target: select("#nudge-target").property("value"), effect: Number(select("#nudge-effect").property("value")) };
}

async function downloadReport({ target }) {
  const { report } = target.dataset;
  const download = `${state.file.name.replace(/\.toml$/i, "")}-${report}.html`;
  const { html } = await computeResult("report", buildQuery({ report, ...getNudgeFields() }));
  const href = URL.createObjectURL(new Blob([html], { type: "text/html" }));
  Object.assign(document.createElement("a"), { href, download }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function connectFileInput(buttonSelector, inputSelector, handleFile) {
  const input = select(inputSelector).on("change", ({ target }) => {
    const [file] = target.files;
    target.value = ""; // The same file can then be chosen again.
    if (file) handleFile(file);
  });
  select(buttonSelector).on("click", () => input.node().click());
}

async function setUpload(upload) {
  state.upload = upload;
  await actions.refreshDesign();
}

export function connectFileControls() {
  connectFileInput("#browse", "#world-file", (file) => openFile(() => uploadFile("decode", file)));
  connectFileInput("#load-population", "#population-file", reportErrors(async (file) => setUpload(await uploadFile("population", file))));
  select("#remove-population").on("click", () => setUpload(null));
  select("#open").on("click", reportErrors(showOpenDialog));
  select("#save").on("click", reportErrors(() => saveFile()));
  select("#save-as").on("click", reportErrors(() => saveFile(true)));
  selectAll("[data-report]").on("click", reportErrors(downloadReport));
  addEventListener("keydown", (event) => {
    if (event.key !== "s" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    if (!document.querySelector("dialog[open]")) document.querySelector("#save").click();
  });
}
