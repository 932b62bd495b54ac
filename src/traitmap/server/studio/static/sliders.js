// The sliders of the task's numbers and of the users' traits.
import { scaleLinear, select } from "./vendor/libraries.min.js";
import { formatNumber, formatTitle } from "./format.js";
import { actions, design, getValues, state } from "./state.js";

/** Return a range around a parameter's value. It stays while the value is within it. */
export function getSliderRange({ name, is_option }) {
  const [value] = getValues(name);
  const range = state.sliderRanges[name];
  if (!Array.isArray(range) || value < range[0] || value > range[1]) {
    const magnitude = Math.abs(value) < 1 ? (is_option ? 5 : 1) : 2 * Math.abs(value);
    const [low, high] = scaleLinear().domain([value > 0 ? 0 : -magnitude, magnitude]).nice().domain();
    state.sliderRanges[name] = [is_option && value > 0 ? 1 : low, high];
  }
  return state.sliderRanges[name];
}

function describeParameter(parameter) {
  const [low, high] = getSliderRange(parameter);
  return {
    ...parameter,
    label: formatTitle(parameter.name),
    low,
    high,
    step: parameter.is_option ? 1 : 10 ** Math.floor(Math.log10((high - low) / 50)),
    setValues([value]) {
      if (value !== null) state.values[parameter.name] = parameter.is_option ? Math.round(value) : value;
    },
    commitValues: () => actions.commitValues(),
  };
}

function describeTrait(trait) {
  return {
    ...trait,
    step: trait.high - trait.low > 5 ? 0.1 : 0.01,
    isTrait: true,
    setValues(values) {
      if (values.includes(null)) delete state.traits[trait.name];
      else state.traits[trait.name] = values;
    },
    commitValues() {},
  };
}

function changeValue(slider, index, value) {
  const values = [...getValues(slider.name)];
  values[index] = value;
  if (value !== null && values[0] > values[1]) values[1 - index] = value;
  slider.setValues(values);
  renderSliders();
  actions.refreshResults();
}

function toggleVariation(event, slider) {
  const [first, second] = getValues(slider.name);
  const margin = (slider.high - slider.low) / 5;
  const center = typeof first === "number" ? first : (slider.low + slider.high) / 2;
  const range = [Math.max(center - margin, Math.min(slider.low, center)), Math.min(center + margin, Math.max(slider.high, center))];
  slider.setValues((event.target.checked ? range : [(first + second) / 2]).map((value) => Number(value.toFixed(2))));
  renderSliders();
  actions.refreshResults();
}

function createSlider(enter) {
  const element = enter.append("div").attr("class", "slider");
  element.append("div").attr("class", "slider-heading").append("span");
  element.append("p").attr("class", "note");
  element.append("div").attr("class", "track");
  const label = element.filter((slider) => slider.isTrait).append("label").attr("class", "note");
  label.append("input").attr("type", "checkbox").attr("aria-label", (slider) => `${slider.label} differs between people`);
  label.append("span").text("differs between people");
  return element;
}

function updateSlider(slider) {
  const element = select(this);
  const values = getValues(slider.name);
  const isFromFile = Boolean(state.upload && design.description.upload?.traits?.[slider.name]);
  const getLabel = (_, index) => slider.label + (values.length === 2 ? [", lowest", ", highest"][index] : "");
  const getPosition = (value) => (value === "inf" ? slider.high : value ?? (slider.low + slider.high) / 2);
  const getIndex = (input) => [...input.parentNode.querySelectorAll("input")].indexOf(input);

  const title = element.select(".slider-heading span").text(`${slider.label} `);
  if (slider.label !== formatTitle(slider.name)) title.append("code").text(slider.name);
  element.select("p").text([slider.explanation, isFromFile ? "Set by your file of users." : slider.hint].filter(Boolean).join(" "));
  element.select(".slider-heading").selectAll("input").data(values).join("input")
    .attr("type", "number").attr("step", "any").attr("aria-label", getLabel)
    .attr("placeholder", (value) => (value === "inf" || isFromFile ? "∞" : "auto"))
    .property("disabled", isFromFile)
    .property("value", (value) => (typeof value !== "number" ? "" : isFromFile ? formatNumber(value) : value))
    .on("change", ({ target }) => {
      changeValue(slider, getIndex(target), Number.isFinite(target.valueAsNumber) ? target.valueAsNumber : null);
      slider.commitValues();
    });
  const toPercent = scaleLinear([slider.low, slider.high], [0, 100]).clamp(true);
  const [from, to] = values.length === 2 ? values.map(getPosition) : [slider.low, values[0] === null ? slider.low : getPosition(values[0])];
  element.select(".track").style("--from", `${toPercent(from)}%`).style("--to", `${toPercent(to)}%`)
    .selectAll("input").data(values).join("input")
    .attr("type", "range").attr("min", slider.low).attr("max", slider.high).attr("step", slider.step)
    .attr("aria-label", getLabel).attr("aria-valuetext", (value) => value ?? "auto")
    .property("disabled", isFromFile).property("value", getPosition)
    .on("input", ({ target }) => {
      const isInfinite = slider.allows_infinity && values.length === 1 && target.valueAsNumber === slider.high;
      changeValue(slider, getIndex(target), isInfinite ? "inf" : target.valueAsNumber);
    })
    .on("change", slider.commitValues);
  element.select("label").property("hidden", Boolean(state.upload))
    .select("input").property("checked", values.length === 2).on("change", toggleVariation);
}

export function renderSliders() {
  const { parameters, traits } = design.description;
  const groups = { "#parameter-sliders": parameters.map(describeParameter), "#trait-sliders": traits.map(describeTrait) };
  for (const [selector, sliders] of Object.entries(groups)) {
    select(selector).selectAll(".slider").data(sliders, (slider) => slider.name).join(createSlider).each(updateSlider);
  }
  select("#no-parameters").property("hidden", parameters.length > 0);
}

export function renderPopulation() {
  const upload = state.upload && design.description.upload;
  const summary = select("#population-summary").html("");
  if (upload?.error) {
    summary.append("p").attr("class", "callout error").text(upload.error);
  } else if (upload) {
    summary.append("p").text(`Your users come from ${state.upload.name}, which has ${upload.draws.toLocaleString("en")} sets of traits. The dots on the map show them.`);
    for (const note of upload.notes) summary.append("p").text(note);
  } else {
    summary.append("p").text("These ranges are a guess. Adjust them, or load a saved fit or a table with a column for each trait.");
  }
  select("#remove-population").property("hidden", !state.upload);
}
