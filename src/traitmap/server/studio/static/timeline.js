// The plan of the person who is selected on the map.
import { select } from "./vendor/libraries.min.js";
import { formatLabel, formatList, formatNumber, formatPercent, formatWords, getActionColor, lightenColor } from "./format.js";

export function drawTimelines({ user, current, pinned }) {
  const container = select("#timeline").html("");
  const traits = Object.entries(user).map(([name, value]) => `${formatLabel(name).toLowerCase()} ${formatNumber(value)}`);
  container.append("h3").text(`A person with ${formatList(traits)}`);
  describePlan(container, current, pinned ? "Current plan" : "Their plan");
  if (pinned) describePlan(container, pinned, "Pinned plan");

  // Both plans share one table, so that their steps align.
  const longest = pinned?.actions.length > current.actions.length ? pinned : current;
  const steps = longest.actions.map((_, index) => String(index + 1));
  const clockName = Object.keys(longest.variables).find((name) => steps.length > 1 && String(longest.variables[name]) === String(steps));
  const table = container.append("div").attr("class", "scroller").attr("tabindex", 0).attr("role", "group").attr("aria-label", "The plan, step by step")
    .append("table").style("width", `min(100%, ${4 * (steps.length + 1)}rem)`);
  appendRow(table, clockName ?? "step", steps);
  if (pinned) appendActions(table, "pinned", pinned.actions);
  appendActions(table, pinned ? "current" : "action", current.actions);
  const variables = Object.entries(current.variables);
  for (const [name, values] of variables.length ? variables : [["state", current.states]]) if (name !== clockName) appendRow(table, name, values);
  if (longest.step_count > steps.length) container.append("p").attr("class", "note").text(`The first ${steps.length} of ${longest.step_count} steps.`);
}

function describePlan(container, plan, title) {
  const endings = Object.entries(plan.endings).filter(([, probability]) => probability > 1e-6).sort((a, b) => b[1] - a[1]);
  const summary = container.append("p");
  summary.append("strong").text(`${title}: ${formatWords(plan.behavior)}. `);
  summary.append("span").text(`In reality, with setbacks: ${endings.map(([name, p]) => `${formatPercent(p)} ${formatWords(name)}`).join(", ")}.`);
}

function appendRow(table, heading, values) {
  const row = table.append("tr");
  row.append("th").attr("scope", "row").text(formatWords(heading));
  return row.selectAll("td").data(values).join("td").text(formatWords);
}

/** Append a row with one cell for each run of the same action. */
function appendActions(table, heading, actions) {
  const runs = [];
  for (const action of actions) {
    if (runs.at(-1)?.action === action) runs.at(-1).length++;
    else runs.push({ action, length: 1 });
  }
  appendRow(table, heading, runs.map((run) => run.action)).attr("class", "action").attr("colspan", (_, index) => runs[index].length)
    .style("background", (name) => lightenColor(getActionColor(name), 0.35));
}
