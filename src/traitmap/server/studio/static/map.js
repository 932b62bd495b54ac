// The map, its axes, and the selection of a person on it.
import { axisBottom, axisLeft, line, pointer, scaleLinear, select } from "./vendor/libraries.min.js";
import { drawLegend, fillSelect, formatLabel, formatList, formatPercent, formatTitle, formatWords, getColor, lightenColor } from "./format.js";
import { getSliderRange } from "./sliders.js";
import { actions, design, findParameter, findTrait, getValues, state } from "./state.js";

const MARGIN = { top: 8, right: 12, bottom: 44, left: 58 };
const MIN_LABELED_AREA = 0.015;
const KEY_STEPS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

const container = select("#map");
let map = null;
let scales = [];
let hoveredPoint = null;

/** Return the axes' values for the hovered person, or else the selected one. */
export function getSelectedUser() {
  const point = hoveredPoint ?? state.point;
  return state.axes.map(([, low, high], index) => {
    const value = (low + point[index] * (high - low)).toFixed(Math.min(Math.max(2 - Math.round(Math.log10(high - low)), 0), 20));
    return Math.min(Math.max(Number(value), low), high);
  });
}

export function listBehaviors() {
  const defined = design.description.behaviors;
  return defined.length ? defined : [...new Set(map?.regions.map((region) => region.behavior))].sort();
}

function listAxisNames() {
  const { traits, parameters } = design.description;
  return [...traits, ...parameters.filter((parameter) => !parameter.is_option)].map(({ name }) => name);
}

const createAxis = (name) => [name, ...(findTrait(name)?.axis_range ?? getSliderRange(findParameter(name)))];

/** Fill the map's menus, and replace the choices that the design no longer has. */
export function renderMapControls() {
  const names = listAxisNames();
  if (!state.axes.length || state.axes.some(([name]) => !names.includes(name))) state.axes = names.slice(0, 2).map(createAxis);
  const { endings } = design.description;
  if (!endings.includes(state.outcome)) state.outcome = null;
  state.point ??= [0.62, 0.55];
  fillSelect("#map-mode", [["", "What each person plans to do"], ...endings.map((name) => [name, `Who really ends in “${formatWords(name)}”`])], state.outcome ?? "");

  select("#axes").selectChildren("div").data(state.axes).join(createAxisControls).each(function ([name, ...range], index) {
    const row = select(this);
    fillSelect(row.select("select"), names.map((key) => [key, formatLabel(key)]), name);
    row.select("select").on("change", ({ target }) => changeAxis(index, createAxis(target.value)));
    const inputs = row.selectAll("input").data(range).property("value", (value) => value).on("change", () => {
      const [low, high] = inputs.nodes().map((input) => input.valueAsNumber);
      if (low < high) changeAxis(index, [name, low, high]);
    });
    row.select("p").text((findTrait(name) ?? findParameter(name)).explanation);
  });
}

function createAxisControls(enter) {
  return enter.append("div").each(function (_, index) {
    const direction = ["Across", "Up"][index];
    const fields = select(this).append("div").attr("class", "fields");
    const label = fields.append("label");
    label.append("span").text(direction);
    label.append("select").attr("aria-label", direction);
    for (const end of ["from", "to"]) {
      fields.append("label").text(end).append("input").attr("type", "number").attr("step", "any").attr("aria-label", `${direction}, ${end}`);
    }
    select(this).append("p").attr("class", "note");
  });
}

function changeAxis(index, axis) {
  const axes = [...state.axes];
  if (axes[1 - index][0] === axis[0]) axes[1 - index] = axes[index];
  axes[index] = axis;
  state.axes = axes;
  renderMapControls();
  actions.refreshResults();
}

export function drawMap(result = map) {
  map = result;
  const width = container.node().clientWidth;
  if (!map || !width) return;
  const height = Math.max(280, Math.min(0.8 * width, innerHeight - (state.pinned ? 495 : 440), 620));
  const frame = { x: MARGIN.left, y: MARGIN.top, width: width - MARGIN.left - MARGIN.right, height: height - MARGIN.top - MARGIN.bottom };
  const [x, y] = (scales = [
    scaleLinear(map.axes[0].slice(1), [frame.x, frame.x + frame.width]),
    scaleLinear(map.axes[1].slice(1), [frame.y + frame.height, frame.y]),
  ]);
  const createPath = line((point) => x(point[0]), (point) => y(point[1]));
  const setFrame = (element) => Object.entries(frame).forEach(([key, value]) => element.attr(key, value));
  const behaviors = listBehaviors();
  const getFill = (name) => lightenColor(getColor(name, behaviors));

  const svg = container.html("").append("svg").attr("width", width).attr("height", height).attr("aria-hidden", true);
  svg.append("clipPath").attr("id", "frame").append("rect").attr("rx", 6).call(setFrame);
  const plot = svg.append("g").attr("clip-path", "url(#frame)").classed("over-outcome", Boolean(map.outcome));
  const legend = [];
  if (map.outcome) {
    const color = getColor(map.outcome, design.description.endings);
    plot.append("image").attr("href", encodeProbabilities(map.probabilities, color)).attr("preserveAspectRatio", "none").call(setFrame);
    legend.push(...[0, 0.5, 1].map((p) => [`${formatPercent(p)}${p === 1 ? ` end in “${formatWords(map.outcome)}”` : ""}`, { background: lightenColor(color, 0.06 + 0.94 * p) }]));
  } else {
    plot.append("g").selectAll("path").data(map.regions).join("path").attr("class", "region").attr("fill-rule", "evenodd")
      .attr("fill", (region) => getFill(region.behavior)).attr("d", (region) => region.polygons.map(createPath).join("Z"));
    legend.push(...[...new Set(map.regions.map((region) => region.behavior))].map((name) => [formatTitle(name), { background: getFill(name) }]));
  }
  plot.append("g").selectAll("path").data(map.boundaries).join("path").attr("class", "boundary").attr("d", createPath);
  if (state.pinned && map.pinned_boundaries) {
    plot.append("g").selectAll("path").data(map.pinned_boundaries).join("path").attr("class", "pinned-boundary").attr("d", createPath);
    legend.push(["Pinned design", { width: "1.3rem", height: 0, borderTop: "2px dashed", borderRadius: 0 }]);
  }
  legend.push(...drawUsers(plot.append("g").attr("class", "users")));
  drawRegionLabels(plot, frame);
  drawAxes(svg, frame);
  svg.append("circle").attr("class", "marker").attr("r", 7);
  moveMarker();
  drawLegend(select("#map-legend"), legend);
  describeMap();
}

function encodeProbabilities(rows, color) {
  const canvas = Object.assign(document.createElement("canvas"), { width: rows[0].length, height: rows.length });
  const context = canvas.getContext("2d");
  rows.forEach((row, rowIndex) => row.forEach((probability, columnIndex) => {
    context.fillStyle = lightenColor(color, 0.06 + 0.94 * probability);
    context.fillRect(columnIndex, rows.length - 1 - rowIndex, 1, 1);
  }));
  return canvas.toDataURL();
}

/** Draw a file's users as dots, or the ranges as a box. Return the entries of the legend. */
function drawUsers(group) {
  const names = map.axes.map(([name]) => name);
  if (!names.every((name) => findTrait(name) ?? findParameter(name))) return [];
  const ranges = names.map(getValues);
  if (ranges.flat().some((value) => typeof value !== "number")) return [];
  const points = state.upload && design.description.upload?.points;
  const isInside = (value, axis) => value >= map.axes[axis][1] && value <= map.axes[axis][2];
  const suffix = ranges.every((range, axis) => range.every((value) => isInside(value, axis))) ? "" : " (some off the map)";
  if (points) {
    const getPosition = (axis) => (_, index) => scales[axis](points[names[axis]]?.[index] ?? ranges[axis][0]);
    group.selectAll("circle").data(Object.values(points)[0] ?? []).join("circle").attr("r", 2).attr("cx", getPosition(0)).attr("cy", getPosition(1));
    return [[`Your users${suffix}`, { background: "var(--muted)", borderRadius: "50%", width: ".4rem", height: ".4rem" }]];
  }
  if (ranges.every((range, axis) => String(range) === String(map.axes[axis].slice(1)))) return [];
  const [[left, right], [bottom, top]] = ranges.map((range, axis) => [range[0], range.at(-1)].map(scales[axis]));
  group.append("rect").attr("x", left - 1).attr("y", top - 1).attr("width", right - left + 2).attr("height", bottom - top + 2).attr("rx", 4);
  return [[`Your users${suffix}`, { border: "2px solid var(--accent-strong)" }]];
}

function drawRegionLabels(plot, frame) {
  const labeled = map.regions.filter((region) => region.area >= MIN_LABELED_AREA);
  plot.append("g").selectAll("text").data(labeled).join("text").attr("class", "region-label")
    .text((region) => formatTitle(region.behavior))
    .attr("y", (region) => Math.min(Math.max(scales[1](region.point[1]), frame.y + 14), frame.y + frame.height - 14))
    .attr("x", function (region) {
      const margin = this.getComputedTextLength() / 2 + 6;
      return Math.min(Math.max(scales[0](region.point[0]), frame.x + margin), frame.x + frame.width - margin);
    });
}

function drawAxes(svg, frame) {
  const bottom = frame.y + frame.height;
  svg.append("g").attr("transform", `translate(0 ${bottom})`).call(axisBottom(scales[0]).ticks(6).tickSize(4));
  svg.append("g").attr("transform", `translate(${frame.x} 0)`).call(axisLeft(scales[1]).ticks(6).tickSize(4));
  const transforms = [`translate(${frame.x} ${bottom + 36})`, `translate(16 ${bottom}) rotate(-90)`];
  map.axes.forEach(([name], index) => {
    const length = [frame.width, frame.height][index];
    const group = svg.append("g").attr("transform", transforms[index]);
    const title = group.append("text").attr("class", "axis-title").attr("x", length / 2).attr("text-anchor", "middle").text(formatLabel(name));
    const [low, high] = findTrait(name)?.ends ?? ["low", "high"];
    group.append("text").attr("class", "axis-end").text(`← ${low}`);
    const end = group.append("text").attr("class", "axis-end").attr("x", length).attr("text-anchor", "end").text(`${high} →`);
    if (2 * end.node().getComputedTextLength() + title.node().getComputedTextLength() + 32 > length) group.selectAll(".axis-end").remove();
  });
}

function describeMap() {
  const names = map.axes.map(([name]) => name);
  const varying = [...design.description.traits, ...design.description.parameters].filter(({ name }) => !names.includes(name) && getValues(name).length === 2);
  const meaning = map.outcome ? "The lines separate plans, and the color is what really happens." : "Each point is a kind of person: point at one to see their plan.";
  const medians = varying.length ? ` All have the typical ${formatList(varying.map(({ name }) => formatLabel(name).toLowerCase()))}.` : "";
  const caption = select("#map-caption").text(`${meaning}${medians}`);
  for (const trait of names.map(findTrait).filter(Boolean)) {
    caption.append("strong").text(` ${trait.label}: `);
    caption.append("span").text(trait.explanation);
  }
}

function moveMarker() {
  const point = hoveredPoint ?? state.point;
  const [x, y] = scales.map((scale, index) => scaleLinear(scale.range())(point[index]));
  container.select(".marker").attr("cx", x).attr("cy", y);
}

const clampPosition = (position) => Math.min(Math.max(position, 0), 1);

function locatePointer(event) {
  return pointer(event, container.node()).map((pixel, index) => clampPosition(scaleLinear(scales[index].range()).invert(pixel)));
}

function selectPoint(hovered, selected = state.point) {
  [hoveredPoint, state.point] = [hovered, selected];
  moveMarker();
  actions.refreshTimeline();
}

container
  .on("pointermove", (event) => scales.length && selectPoint(locatePointer(event)))
  .on("pointerleave", () => scales.length && selectPoint(null))
  .on("click", (event) => scales.length && selectPoint(null, locatePointer(event)))
  .on("keydown", (event) => {
    if (!scales.length || !(event.key in KEY_STEPS)) return;
    event.preventDefault();
    selectPoint(null, state.point.map((position, index) => clampPosition(position + KEY_STEPS[event.key][index] / (event.shiftKey ? 5 : 25))));
  });
select("#map-mode").on("change", ({ target }) => {
  state.outcome = target.value || null;
  actions.refreshResults();
});
select("#toggle-axes").on("click", ({ target }) => {
  const isHidden = document.querySelector("#axes").toggleAttribute("hidden");
  target.setAttribute("aria-expanded", !isHidden);
});
