"""The label and range of each trait's slider. The explanation is the `ParameterSpec.meaning`."""

import math
from typing import Any, NamedTuple

import traitmap as tm
from traitmap.parameters import ParameterSpec, get_default_ranges, list_agent_traits

_MAX_DEFAULT_MAGNITUDE = 3


class _Slider(NamedTuple):
    label: str
    low: float
    high: float
    ends: tuple[str, str] = ("low", "high")  # The captions of an axis's two ends.
    hint: str = ""  # It explains a value of the slider that is not a number.


# In the order of the page.
_SLIDERS = {
    "discount": _Slider("Patience", 0, 0.99, ("lives for today", "plans far ahead")),
    "confidence": _Slider("Confidence", 0, 1, ("expects to fail", "expects to succeed")),
    "ability": _Slider(
        "Ability",
        0,
        1,
        ("rarely succeeds", "nearly always succeeds"),
        "Unless you set it, it equals confidence.",
    ),
    "rationality": _Slider(
        "Consistency", 0, 10, ("erratic", "consistent"), "At ∞, they always take the best."
    ),
    "present_bias": _Slider("Weight of the future", 0, 1, ("only now counts", "no bias")),
    "impatience": _Slider("Dislike of short delays", 0, 2),
    "curvature": _Slider("Dislike of long delays", 0.1, 3),
    "lapse": _Slider("Slips", 0, 1),
    "perseveration": _Slider("Repetition", -3, 3, ("seeks change", "repeats")),
}


def describe_trait_sliders(world: tm.World) -> list[dict[str, Any]]:
    """Return a slider for each trait that affects the users of `world`."""
    names = {*list_agent_traits(world.agent), "ability"} - {*world.parameters, *world.options}
    ordered_names = [name for name in _SLIDERS | world.trait_specs if name in names]
    return [_describe_slider(world.trait_specs[name], world) for name in ordered_names]


def _describe_slider(spec: ParameterSpec, world: tm.World) -> dict[str, Any]:
    slider = _SLIDERS.get(spec.name) or _Slider(
        spec.name.replace("_", " ").capitalize(),
        max(spec.low, -_MAX_DEFAULT_MAGNITUDE),
        min(spec.high, _MAX_DEFAULT_MAGNITUDE),
    )
    value = world.traits.get(spec.name, spec.default)
    return slider._asdict() | {
        "name": spec.name,
        "explanation": f"{spec.meaning[:1].upper()}{spec.meaning[1:]}.",
        "value": "inf" if value == math.inf else value,
        "allows_infinity": spec.high == math.inf,
        "axis_range": spec.default_range or (slider.low, slider.high),
        "default_range": get_default_ranges(world.traits).get(spec.name),
    }
