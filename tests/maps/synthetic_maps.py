"""Maps with known geometry: one-step worlds in which each action's reward is an expression."""

import re

import traitmap as tm
from traitmap.worlds import Rule, world_from_transitions


def create_synthetic_world(**rewards):
    """Each behavior pays the largest of its expressions of x and y, which run from 0 to 1."""
    actions = {
        name: {f"{name} {i}": text for i, text in enumerate(texts.split(";"))}
        for name, texts in rewards.items()
    }
    return world_from_transitions(
        [
            ("start", action, [("end", 1, text)])
            for options in actions.values()
            for action, text in options.items()
        ],
        start="start",
        terminal=["end"],
        parameters={"x": 0.5, "y": 0.5},
        behaviors={name: Rule(takes=list(options)) for name, options in actions.items()},
        name=" and ".join(rewards),
    )


def trace_synthetic_map(**rewards):
    return tm.behavior_map(create_synthetic_world(**rewards), x=(0, 1), y=(0, 1))


def format_disk(x, y, radius):
    """Positive inside the circle."""
    return f"({radius}**2 - (x - {x})**2 - (y - {y})**2)"


def warp_rewards(rewards, rng):
    """Compose the rewards with a diffeomorphism of the square that preserves each edge."""
    a, b, c, d = rng.uniform(-0.25, 0.25, 4).round(4)
    new = {
        "x": f"(x + x * (1 - x) * ({a} + {b} * y))",
        "y": f"(y + y * (1 - y) * ({c} + {d} * x))",
    }
    return {
        f"{name}2": re.sub(r"\b[xy]\b", lambda axis: new[axis[0]], text)
        for name, text in rewards.items()
    }


def create_petals(*order):
    """Three wedges that meet at one point, inside one region, in this order counterclockwise."""
    u, v = "(x - 0.5)", "(y - 0.5)"
    wedges = [
        f"min(0.5 * {u} - {v}, 0.3 * {u} + {v}, 0.3 - {u})",
        f"min(0.4 * {v} - {u}, 0.4 * {v} + {u}, 0.3 - {v})",
        f"min(-0.5 * {u} - {v}, -0.3 * {u} + {v}, 0.3 + {u})",
    ]
    # The frame shows a and b, so that the three behaviors cannot be swapped.
    rewards = {"sea": "0", "a": "0.05 - x", "b": "x - 0.95", "c": "-1"}
    for name, wedge in zip(order, wedges, strict=True):
        rewards[name] += f";{wedge}"
    return rewards


# Each with its regions, junctions and islands. No two have the same topology.
SYNTHETIC_MAPS = {
    "blank": ({"a": "0"}, 1, 0, 0),
    "upright": ({"a": "0", "b": "x - 0.5"}, 2, 0, 0),
    "level": ({"a": "0", "b": "y - 0.5"}, 2, 0, 0),
    "band": ({"a": "0", "b": "0.01 - (x - 0.5)**2"}, 3, 0, 0),
    "steps": ({"a": "0", "b": "x - 0.3", "c": "2 * x - 1"}, 3, 0, 0),
    "thin level band": ({"a": "0", "b": "1e-8 - (y - 0.43)**2"}, 3, 0, 0),
    "thin slanted band": ({"a": "0", "b": "1e-8 - (y - x + 0.3)**2"}, 3, 0, 0),
    "two caps": (
        {"a": "0", "b": f"{format_disk(0.5, 0, 0.2)};{format_disk(0.5, 1, 0.2)}"},
        3,
        0,
        0,
    ),
    "two unlike caps": (
        {"a": "0", "b": format_disk(0.5, 0, 0.2), "c": format_disk(0.5, 1, 0.2)},
        3,
        0,
        0,
    ),
    "tee": ({"a": "0", "b": "x - 0.5", "c": "9 * (y - 0.6)"}, 3, 1, 0),
    "crossing": ({"a": "0", "b": "(x - 0.45) * (y - 0.55)"}, 4, 1, 0),
    "missed crossing": ({"a": "0", "b": "(x - 0.45) * (y - 0.55) - 1e-5"}, 3, 0, 0),
    "missed the other way": ({"a": "0", "b": "(x - 0.45) * (y - 0.55) + 1e-5"}, 3, 0, 0),
    "crossing of four": ({"a": "0", "b": "x - 0.4", "c": "y - 0.7", "d": "x + y - 1.1"}, 4, 1, 0),
    "two tees": ({"a": "0", "b": "x - 0.4", "c": "y - 0.7", "d": "x + y - 1.101"}, 4, 2, 0),
    "saltire": ({"a": "0", "b": "(x - 0.5)**2 - 0.3 * (y - 0.45)**2"}, 4, 1, 0),
    "tangent": (
        {"a": "0", "b": "0.5 - (y - 0.45)**2 - x", "c": "x - 0.5 - (y - 0.45)**2"},
        4,
        1,
        0,
    ),
    "island": ({"a": "0", "b": format_disk(0.4, 0.6, 0.2)}, 2, 0, 1),
    "twins": (
        {"a": "0", "b": f"{format_disk(0.3, 0.3, 0.1)};{format_disk(0.7, 0.6, 0.004)}"},
        3,
        0,
        2,
    ),
    "unlike islands": (
        {"a": "0", "b": format_disk(0.3, 0.3, 0.1), "c": format_disk(0.7, 0.3, 0.1)},
        3,
        0,
        2,
    ),
    "ring": (
        {"a": "0", "b": f"-{format_disk(0.5, 0.5, 0.3)} * {format_disk(0.5, 0.5, 0.1)}"},
        3,
        0,
        2,
    ),
    "nested": (
        {"a": "0", "b": format_disk(0.5, 0.5, 0.3), "c": f"9 * {format_disk(0.5, 0.5, 0.15)}"},
        3,
        0,
        2,
    ),
    "split island": (
        {"a": "0", "b": format_disk(0.4, 0.5, 0.2), "c": format_disk(0.6, 0.55, 0.2)},
        3,
        2,
        2,
    ),
    "island on the left": ({"a": "0", "b": f"x - 0.7;{format_disk(0.3, 0.5, 0.1)}"}, 3, 0, 1),
    "island on the right": ({"a": "0", "b": f"0.3 - x;{format_disk(0.7, 0.5, 0.1)}"}, 3, 0, 1),
    "touching abreast": (
        {"a": "0", "b": format_disk(0.3, 0.45, 0.2), "c": format_disk(0.6, 0.45, 0.1)},
        3,
        1,
        2,
    ),
    "touching stacked": (
        {"a": "0", "b": f"{format_disk(0.45, 0.3, 0.2)};{format_disk(0.45, 0.6, 0.1)}"},
        3,
        1,
        2,
    ),
    "touching a level line": (
        {"a": "0", "b": "0.3 - y", "c": format_disk(0.45, 0.5, 0.2)},
        3,
        1,
        0,
    ),
    "petals": (create_petals("a", "b", "c"), 6, 1, 3),
    "mirrored petals": (create_petals("a", "c", "b"), 6, 1, 3),
    "diagonal": ({"a": "0", "b": "x - y"}, 2, 0, 0),
}
