// Words, numbers and colors. Users' text reaches the page only through `text()`.
import { interpolateRgb, select } from "./vendor/libraries.min.js";
import { design, findTrait } from "./state.js";

const SERIES = getComputedStyle(document.documentElement).getPropertyValue("--series").trim().split(/\s+/);
const DROPOUT_INDEX = 1;
const ACTION_COLORS = [2, 6, 3, 4, 7, 8, 9, 10].map((index) => SERIES[index]);
const UNKNOWN_COLOR = "#7b8794";

export const suggestsDropout = (name) => design.description.dropout_names.includes(name);

export const formatWords = (name) => name.replaceAll("_", " ");
export const formatTitle = (name) => formatWords(name).replace(/^./, (letter) => letter.toUpperCase());
export const formatLabel = (name) => findTrait(name)?.label ?? formatTitle(name);
export const formatNumber = (value) => (value === "inf" || value === null ? "∞" : String(Number(value.toPrecision(3))));
export const formatList = (items) => new Intl.ListFormat("en").format(items);

export function formatPercent(probability) {
  if (probability > 1e-6 && probability < 0.005) return "<1%";
  if (probability >= 0.995 && probability < 1 - 1e-6) return ">99%";
  return `${Math.round(100 * probability)}%`;
}

/** Return the color of a behavior or an ending among `names`, as views/palette.py assigns it in reports. */
export function getColor(name, names) {
  const [index, dropoutIndex] = [names.indexOf(name), names.findIndex(suggestsDropout)];
  if (index < 0) return UNKNOWN_COLOR;
  if (index === dropoutIndex) return SERIES[DROPOUT_INDEX];
  return SERIES[(index === DROPOUT_INDEX && dropoutIndex >= 0 ? dropoutIndex : index) % SERIES.length];
}

export const getActionColor = (name) => ACTION_COLORS[design.description.actions.indexOf(name) % ACTION_COLORS.length] ?? UNKNOWN_COLOR;
export const lightenColor = (color, strength = 0.55) => interpolateRgb("#fff", color)(strength);

/** Fill `legend` from pairs of a label and the CSS of its swatch. */
export function drawLegend(legend, entries) {
  const items = legend.html("").selectAll("span").data(entries).join("span");
  items.append("i").each(function ([, style]) { Object.assign(this.style, style); });
  items.append(([label]) => document.createTextNode(label));
}

/** Fill a table whose first row and first column are headings. */
export function drawTable(table, rows) {
  table.html("");
  rows.forEach((cells, rowIndex) => {
    const row = table.append("tr");
    cells.forEach((cell, index) => row.append(rowIndex ? "td" : "th").classed("number", index > 0).text(cell));
  });
}

export function fillSelect(selector, options, value) {
  const menu = typeof selector === "string" ? select(selector) : selector;
  menu.selectAll("option").data(options).join("option").attr("value", ([key]) => key).text(([, label]) => label);
  menu.property("value", value);
}

export function showPageError(error) {
  if (!error?.is_canceled) select("#page-error").property("hidden", !error).text(error?.message);
}

/** Wrap an event handler, so that its error is shown. */
export const reportErrors = (handler) => async (...parameters) => {
  try {
    showPageError(null);
    await handler(...parameters);
  } catch (error) {
    showPageError(error);
  }
};
