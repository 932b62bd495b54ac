"""Redraw figures 1 to 4 and appendix B of "Discovering User Types" (Ankile et al., 2023).

Usage: python examples/papers/user_types.py [DIRECTORY] [--quick]
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

import traitmap as tm
from traitmap.views import save_figure
from traitmap.views.behavior_map import draw_map
from traitmap.views.style import create_figure, use_style
from traitmap.views.world import draw_world

GAMBLER = {"goal_reward": 10}, {"length": [5, 6, 7, 8], "goal_reward": [5, 37, 68, 100]}

# Each world's base setting, and the values of each parameter. A range stands for four values.
APPENDIX = {
    "big_small": (
        {"big_reward": 300, "small_fraction": 0.5},
        {
            "height": [3, 6, 8, 11],
            "width": [3, 6, 8, 11],
            "big_reward": (100, 400),
            "small_fraction": (0.05, 0.8),
        },
    ),
    "wall": (
        {"height": 4, "width": 6, "goal_reward": 200},
        {"height": (2, 5), "width": (5, 8), "goal_reward": (100, 250), "wall_reward": (-20, -10)},
    ),
    "cliff": ({"width": 9}, {"width": (4, 10), "height": (4, 10), "goal_reward": (100, 500)}),
    "chain": (
        {},
        {
            "length": (5, 11),
            "disengage_prob": (0.1, 0.9),
            "lost_progress_prob": (0.1, 0.7),
            "goal_reward": (4, 15),
            "disengage_reward": (-10, -1),
            "burden": (-4, -1),
        },
    ),
    "riverswim": (
        {"big_reward": 10},
        {"length": [6, 9, 11, 14], "big_reward": [2, 6, 11, 15], "small_reward": [1, 2, 4, 5]},
    ),
    "gambler_pc": GAMBLER,
    "gambler_pf": GAMBLER,
    "cafe": (
        {},
        {"vegan_reward": (100, 250), "donut_reward": (25, 75), "noodle_reward": (50, 150)},
    ),
}
QUICK_APPENDIX = {"chain": ({}, {"burden": [-2, -1]})}


def draw_class_definition():
    """Figure 1: the extreme users, and the switches between them."""
    behavior_map, figure = tm.behavior_map("big_small"), create_figure(5.4, 5.4)
    axes = figure.add_subplot()
    draw_map(axes, behavior_map)
    corners = [(0.04, 0.04), (0.96, 0.04), (0.96, 0.96), (0.04, 0.96)]
    midpoints = [(0.5, 0.04), (0.96, 0.35), (0.5, 0.96), (0.04, 0.5)]
    for points, labels, box in (
        (corners, "ABCD", "circle"),
        (midpoints, behavior_map.map_class, "square"),
    ):
        for point, label in zip(points, labels, strict=True):
            style = {"bbox": {"boxstyle": box, "fc": "white"}, "ha": "center", "va": "center"}
            axes.text(*point, label, transform=axes.transAxes, **style)
    axes.set_title(f"big_small: class {behavior_map.map_class}")
    return figure


def draw_atomic_worlds():
    """Figure 2: each atomic world with its two behaviors."""
    sizes = {"wall": (6, 5), "cliff": (4, 8), "big_small": (5, 5)}
    figure = create_figure(13, 4.2)
    for axes, (name, (height, width)) in zip(figure.subplots(1, 3), sizes.items(), strict=True):
        behavior_map = tm.behavior_map(name, height=height, width=width)
        draw_world(axes, behavior_map.world, paths=behavior_map.paths)
        axes.set_title(name)
    return figure


def draw_panels(maps):
    """Figures 3 and 4: maps side by side."""
    columns = min(len(maps), 4)
    rows = len(maps) // columns
    figure = create_figure(3.1 * columns, 3.1 * rows)
    for axes, (title, behavior_map) in zip(
        figure.subplots(rows, columns, squeeze=False).flat, maps.items(), strict=True
    ):
        draw_map(axes, behavior_map, legend=False)
        axes.set_title(f"{title}\n{behavior_map.map_class}")
    return figure


def main(directory, quick):
    appendix = QUICK_APPENDIX if quick else APPENDIX
    shapes = {
        f"width {width}, small_fraction {fraction}": tm.behavior_map(
            "big_small", width=width, small_fraction=fraction, big_reward=300
        )
        for width, fraction in [(3, 0.5), (9, 0.5), (7, 0.1), (7, 0.5)]
    }
    with use_style():
        worlds = {name: tm.behavior_map(name) for name in appendix}
        figures = [
            draw_class_definition(),
            draw_atomic_worlds(),
            draw_panels(worlds),
            draw_panels(shapes),
        ]
    for index, figure in enumerate(figures, 1):
        save_figure(figure, directory / f"figure-{index}.png")
    for name, (base, vary) in appendix.items():
        result = tm.sweep(name, vary, maps=4, **base)
        tm.plot(result, directory / f"appendix-b-{name}.png")
        classes = [variant.map_class for maps in result.maps.values() for variant in maps.values()]
        match_count = classes.count(worlds[name].map_class)
        print(
            f"{name}: {match_count} of {len(classes)} maps keep the class {worlds[name].map_class}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path, default="user-types")
    parser.add_argument("--quick", action="store_true", help="map one world of the appendix")
    arguments = parser.parse_args()
    with tm.parallel.workers(1) if arguments.quick else nullcontext():
        main(arguments.directory, arguments.quick)
