// The editor of the world's text, and its errors.
import { EditorView, StreamLanguage, basicSetup, lintGutter, select, setDiagnostics, toml } from "./vendor/libraries.min.js";
import { actions, design, state } from "./state.js";

const MAX_LISTED_ERRORS = 4;

const EXTENSIONS = [
  basicSetup,
  StreamLanguage.define(toml),
  lintGutter(),
  EditorView.lineWrapping,
  EditorView.contentAttributes.of({ "aria-label": "Rules of the task" }),
  EditorView.updateListener.of((update) => {
    const text = update.docChanged ? update.state.doc.toString() : state.text;
    if (text !== state.text) actions.editText(text);
  }),
];

let editor = null;

/** Show `state.text` with an empty history, so that undoing never brings back another file. */
export function resetEditor() {
  editor?.destroy();
  editor = new EditorView({ doc: state.text, extensions: EXTENSIONS, parent: document.querySelector("#editor") });
}

/** Show `state.text`. Only the part that differs is replaced, which keeps the cursor and scroll. */
export function synchronizeEditor() {
  const [previous, next] = [editor.state.doc.toString(), state.text];
  if (previous === next) return;
  const maxLength = Math.min(previous.length, next.length);
  let [prefix, suffix] = [0, 0];
  while (prefix < maxLength && previous[prefix] === next[prefix]) prefix++;
  while (prefix + suffix < maxLength && previous.at(-1 - suffix) === next.at(-1 - suffix)) suffix++;
  editor.dispatch({ changes: { from: prefix, to: previous.length - suffix, insert: next.slice(prefix, next.length - suffix) } });
}

const getLine = (number) => editor.state.doc.line(Math.min(number, editor.state.doc.lines));

export function renderErrors() {
  const { errors } = design;
  const diagnostics = errors.filter((error) => error.line).map(({ line, message }) => {
    const { from, to } = getLine(line);
    return { from, to, message, severity: "error" };
  });
  editor.dispatch(setDiagnostics(editor.state, diagnostics));
  document.body.classList.toggle("is-invalid", errors.length > 0);
  const box = select("#design-errors").property("hidden", !errors.length).html("");
  box.append("strong").text("Fix this to update the results.");
  for (const { line, message } of errors.slice(0, MAX_LISTED_ERRORS)) {
    const item = box.append("div");
    if (line) item.append("button").attr("class", "link").text(`Line ${line}`).on("click", () => revealLine(line));
    item.append("span").text(` ${message}`);
  }
  if (errors.length > MAX_LISTED_ERRORS) box.append("div").text(`And ${errors.length - MAX_LISTED_ERRORS} more.`);
}

function revealLine(number) {
  actions.selectTab("rules");
  editor.dispatch({ selection: { anchor: getLine(number).from }, scrollIntoView: true });
  editor.focus();
}
