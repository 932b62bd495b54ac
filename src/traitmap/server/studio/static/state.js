// The page's state, its persistence, and what derives from it.

/** Everything that survives a reload. */
export const state = {
  file: null, // The name, the revision on disk or null, and the text as it was opened or saved.
  text: "",
  values: {}, // Slider values that are not yet written into `text`.
  sliderRanges: {},
  traits: {}, // One value, or a low and a high one, for each trait that the user changed.
  upload: null,
  axes: [],
  point: null,
  outcome: null,
  ending: null,
  pinned: null,
  tab: "numbers",
};

/** The server's description of the last valid text, and the errors of the current one. */
export const design = { description: null, errors: [] };

/** Functions that main.js provides, so that no module imports it. */
export const actions = {};

let storageKey;

/** Restore this tab's state, or else the latest of any tab. Return whether there was one. */
export function restoreState(workspace) {
  storageKey = JSON.stringify(["studio", 1, workspace.directory, workspace.source]);
  const stored = sessionStorage.getItem(storageKey) ?? localStorage.getItem(storageKey);
  Object.assign(state, JSON.parse(stored));
  return stored !== null;
}

export function persistState() {
  for (const storage of [sessionStorage, localStorage]) storage.setItem(storageKey, JSON.stringify(state));
}

export function hasUnsavedChanges() {
  return state.text !== state.file.text || Object.keys(state.values).length > 0;
}

export function findTrait(name) {
  return design.description.traits.find((trait) => trait.name === name);
}

export function findParameter(name) {
  return design.description.parameters.find((parameter) => parameter.name === name);
}

/** Return `[value]`, or `[low, high]` if `name` differs between users. */
export function getValues(name) {
  const column = state.upload && design.description.upload?.traits?.[name];
  if (column) return [column.low, column.high];
  const trait = findTrait(name);
  if (!trait) return [state.values[name] ?? findParameter(name).value];
  const values = state.traits[name] ?? trait.default_range ?? [trait.value];
  return state.upload && values.length === 2 ? [trait.value] : values;
}

export function buildQuery(fields = {}) {
  const people = { values: {}, ranges: {}, upload: state.upload?.key ?? null };
  for (const { name } of design.description?.traits ?? []) {
    const values = getValues(name);
    if (values.length === 2) people.ranges[name] = values;
    else if (state.traits[name]?.length === 1) people.values[name] = values[0];
  }
  return {
    design: { name: state.file.name, text: state.text, values: { ...state.values } },
    pinned: state.pinned && { name: state.pinned.name, text: state.pinned.text },
    people,
    axes: state.axes,
    outcome: state.outcome,
    ...fields,
  };
}
