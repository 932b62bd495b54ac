// The forecast, its comparison with the pinned design, and the nudge.
import { area, axisBottom, axisLeft, line, scaleLinear, select } from "./vendor/libraries.min.js";
import { drawLegend, drawTable, fillSelect, formatLabel, formatList, formatNumber, formatPercent, formatTitle, formatWords, getColor, lightenColor, suggestsDropout } from "./format.js";
import { listBehaviors } from "./map.js";
import { design, findTrait, getValues, state } from "./state.js";

const MIN_VISIBLE_PROBABILITY = 5e-4;
const CHART = { height: 128, top: 10, right: 14, bottom: 24, left: 40 };
const CHART_LIMITS = [0.1, 0.2, 0.5, 1]; // Few values, so that the axis rarely changes under a slider.

let forecast = null;

export function drawForecast(result = forecast) {
  forecast = result;
  if (!forecast) return;
  const { variants } = forecast;
  const names = Object.keys(variants.at(-1).endings);
  if (!names.includes(state.ending)) state.ending = names.find(suggestsDropout) ?? names[0] ?? null;
  fillSelect("#ending", names.map((name) => [name, formatTitle(name)]), state.ending);
  select("#ending-field").property("hidden", !state.ending);
  const titles = variants.length > 1 ? ["Pinned", "Current"] : [""];
  drawHeadline();
  drawBars(titles, names);
  drawChart(titles, getColor(state.ending ?? "", names));
  const actionNames = [...new Set(variants.flatMap((variant) => Object.keys(variant.action_counts)))];
  const frequentActions = Object.entries(variants.at(-1).action_counts).sort((a, b) => b[1] - a[1]).slice(0, 2);
  select("#action-summary").text(`Actions per user: ${frequentActions.map(([name, count]) => `${formatWords(name)} ${count.toFixed(1)}`).join(", ")}`);
  drawTable(select("#action-counts"), [
    ["Action", ...titles.map((title) => title || "Times")],
    ...actionNames.map((name) => [formatTitle(name), ...variants.map((variant) => (variant.action_counts[name] ?? 0).toFixed(1))]),
  ]);
}

function drawHeadline() {
  const container = select("#forecast-headline").html("");
  const [current, [difference], ending] = [forecast.variants.at(-1), forecast.differences, state.ending];
  if (!ending) {
    select("#compact-headline").text("");
    container.append("p").text("This task has no endings, so compare the actions per user below.");
    return;
  }
  const percent = formatPercent(current.endings[ending]);
  const headline = container.append("p").attr("class", "headline");
  headline.append("strong").text(percent);
  headline.append("span").text(" of users end in ").append("b").text(`“${formatWords(ending)}”`);
  const pinnedPercent = difference && formatPercent(forecast.variants[0].endings[ending] ?? 0);
  select("#compact-headline").text(`${formatTitle(ending)}: ${percent}${difference ? ` (pinned: ${pinnedPercent})` : " of users"}`);
  if (difference && !(ending in forecast.variants[0].endings)) {
    container.append("p").text("The pinned design has no such ending.");
  } else if (difference) {
    const points = 100 * (difference.endings[ending] ?? 0);
    const interval = difference.intervals?.endings[ending];
    const isUncertain = interval ? interval[0] < 0 && interval[1] > 0 : Math.abs(points) < 164.5 * (difference.standard_errors?.endings[ending] ?? 0);
    const sentence = container.append("p");
    if (Math.abs(points) < 0.5) sentence.text("That is about the same as with the pinned design.");
    else {
      sentence.append("strong").text(`${Math.round(Math.abs(points))} ${points < 0 ? "fewer" : "more"} in every 100`);
      sentence.append("span").text(` than with the pinned design${isUncertain ? ", but the difference is too uncertain to rely on" : ""}.`);
    }
  }
  const interval = current.intervals?.endings[ending];
  const notes = [
    interval && `Given the fit’s uncertainty, it is ${interval.map(formatPercent).join(" to ")} (90% interval).`,
    forecast.samples && `Estimated from ${forecast.samples.toLocaleString("en")} simulated people.`,
    !state.upload && `Your users’ traits are a guess${isNoiseFree() ? ", in which nobody slips up" : ""}. Set them under Users.`,
  ].filter(Boolean);
  if (notes.length) container.append("p").attr("class", "note").text(notes.join(" "));
}

function isNoiseFree() {
  return findTrait("rationality") && findTrait("lapse") && getValues("rationality")[0] === "inf" && !getValues("lapse").some(Boolean);
}

function drawBars(titles, names) {
  const container = select("#forecast-bars").html("");
  const legend = new Map();
  forecast.variants.forEach((variant, index) => {
    const segments = [...Object.entries(variant.endings), ["not finished", variant.unfinished]].filter(([, p]) => p >= MIN_VISIBLE_PROBABILITY);
    const getFill = ([name]) => lightenColor(getColor(name, names));
    if (titles[index]) container.append("p").attr("class", "bar-title").text(titles[index]);
    container.append("div").attr("class", "bar").attr("role", "img")
      .attr("aria-label", segments.map(([name, p]) => `${formatWords(name)} ${formatPercent(p)}`).join(", "))
      .selectAll("span").data(segments).join("span")
      .style("width", ([, p]) => `${100 * p}%`).style("background", getFill).text(([, p]) => (p > 0.09 ? formatPercent(p) : ""));
    for (const segment of segments) legend.set(formatTitle(segment[0]), { background: getFill(segment) });
  });
  drawLegend(container.append("div").attr("class", "legend"), [...legend]);
}

function drawChart(titles, color) {
  const container = select("#forecast-chart").html("");
  if (!state.ending) return;
  const width = document.querySelector("#compare").clientWidth - 32;
  const curves = forecast.variants.map((variant) => [0, ...(variant.endings_by_step[state.ending] ?? [])]);
  const stepCount = Math.max(...curves.map((curve) => curve.length - 1));
  const x = scaleLinear([0, stepCount], [CHART.left, width - CHART.right]);
  const limit = CHART_LIMITS.find((candidate) => curves.every((curve) => curve.at(-1) <= candidate)) ?? 1;
  const y = scaleLinear([0, limit], [CHART.height - CHART.bottom, CHART.top]);
  const svg = container.append("svg").attr("width", width).attr("height", CHART.height).attr("role", "img")
    .attr("aria-label", `Users who have ended in ${formatWords(state.ending)}, by step`);
  svg.append("g").attr("transform", `translate(${CHART.left} 0)`)
    .call(axisLeft(y).tickValues([0, limit / 2, limit]).tickFormat(formatPercent).tickSize(CHART.left + CHART.right - width));
  svg.append("g").attr("transform", `translate(0 ${y(0)})`)
    .call(axisBottom(x).ticks(Math.min(stepCount, 6)).tickFormat((step) => step || "step 0").tickSize(3).tickPadding(7));
  const getX = (_, step) => x(step);
  svg.append("path").attr("d", area(getX, y(0), y)(curves.at(-1))).attr("fill", color).attr("opacity", 0.15);
  if (curves.length > 1) svg.append("path").attr("class", "pinned-boundary").attr("d", line(getX, y)(curves[0]));
  svg.append("path").attr("d", line(getX, y)(curves.at(-1))).attr("fill", "none").attr("stroke", color).attr("stroke-width", 2.5);
  const styles = ["2px dashed", `3px solid ${color}`].map((borderTop) => ({ borderTop, width: "1.3rem", height: 0, borderRadius: 0 }));
  if (curves.length > 1) drawLegend(container.append("div").attr("class", "legend"), titles.map((title, index) => [title, styles[index]]));
}

/** Say how the current design differs from the pinned one. */
export function renderPinning() {
  const { pinned } = state;
  let summary = "Pin this design, then change a number or a rule to see which keeps more people.";
  if (pinned) {
    const changes = design.description.parameters.flatMap(({ name }) => {
      const [before, [after, high]] = [pinned.values[name], getValues(name)];
      return typeof before !== "number" || before === after || high !== undefined ? [] : [`${formatWords(name)} from ${before} to ${after}`];
    });
    if (pinned.rules_digest !== design.description.rules_digest) changes.push("the rules");
    summary = changes.length ? `Since pinning, you changed ${formatList(changes)}.` : "Pinned. Now change a number or a rule under “Design the task”.";
  }
  select("#pin-summary").text(summary);
  select("#pin").classed("primary", !pinned).text(pinned ? "Pin again" : "Pin this design");
  for (const selector of ["#unpin", "#restore-pinned"]) select(selector).property("hidden", !pinned);
}

export function renderNudgeTargets() {
  const names = listBehaviors();
  const selected = select("#nudge-target").property("value");
  fillSelect("#nudge-target", names.map((name) => [name, formatTitle(name)]), names.includes(selected) ? selected : names.find((name) => !suggestsDropout(name)));
}

/** Draw a nudge, or clear it if `nudge` is null. */
export function drawNudge(nudge) {
  const container = select("#nudge-result").html("");
  select("[data-report=nudge]").property("hidden", !nudge);
  if (!nudge) return;
  const target = `“${formatWords(nudge.to)}”`;
  if (!nudge.advised) {
    container.append("p").text(`No single nudge leads more people to ${target}. Now ${formatPercent(nudge.share)} plan it. Try changing the task.`);
    return;
  }
  const { effect, converted, harmed } = nudge.advised;
  const sentence = container.append("p");
  sentence.append("strong").text(`${effect > 0 ? "Raise" : "Lower"} ${formatLabel(nudge.first).toLowerCase()} by ${formatNumber(Math.abs(effect))}. `);
  sentence.append("span").text(`Those who plan ${target} go from ${formatPercent(nudge.share)} to ${formatPercent(nudge.share + converted - harmed)}.`);
  if (state.ending in nudge.endings.after) {
    const [before, after] = [nudge.endings.before, nudge.endings.after].map((endings) => formatPercent(endings[state.ending] ?? 0));
    sentence.append("span").text(` Those who really end in “${formatWords(state.ending)}” ${before === after ? `stay at ${before}` : `go from ${before} to ${after}`}.`);
  }
  if (findTrait(nudge.first)) container.append("p").attr("class", "note").text(`${formatLabel(nudge.first)}: ${findTrait(nudge.first).explanation}`);
  drawTable(container.append("table"), [
    ["Nudge", "Helps", "Harms"],
    ...Object.entries(nudge.levers).map(([name, { given, best }]) => {
      const impact = name === nudge.first ? nudge.advised : given ?? best;
      return [`${formatLabel(name)} ${impact.effect < 0 ? "−" : "+"}${formatNumber(Math.abs(impact.effect))}`, formatPercent(impact.converted), formatPercent(impact.harmed)];
    }),
  ]);
}

select("#ending").on("change", ({ target }) => {
  state.ending = target.value;
  drawForecast();
});
