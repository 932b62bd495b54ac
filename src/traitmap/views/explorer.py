"""The report's interactive map: pointing at a user shows that user's path through the world."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

from traitmap.maps import BehaviorMap
from traitmap.views.graph import NodePositions
from traitmap.views.html import encode_page_svg, render_template
from traitmap.views.style import truncate_label
from traitmap.worlds import Path, World
from traitmap.worlds.formatting import format_intended_path

_MAX_PATH_POINTS = 200


def render_explorer(
    behavior_map: BehaviorMap,
    colors: Mapping[str, str],
    map_figure: Figure,
    world_figure: Figure,
    positions: NodePositions,
) -> Markup:
    """Return both figures with an SVG overlay. The pointer snaps to the nearest scanned row."""
    world, trace, x, y = behavior_map.world, behavior_map.trace, behavior_map.x, behavior_map.y
    behaviors = {
        path_id: trace.behaviors[behavior_id]
        for line in trace.rows.values()
        for path_id, behavior_id in zip(
            line.path_ids.tolist(), line.behavior_ids.tolist(), strict=True
        )
    }
    page_positions = dict(
        zip(positions, _convert_to_percent(world_figure, list(positions.values())), strict=True)
    )
    paths = {}
    for path_id, behavior in behaviors.items():
        path = world.build_path(trace.paths[path_id])
        points = [page_positions[state] for state in path.states if state in page_positions]
        paths[path_id] = {
            "behavior": behavior,
            "color": colors.get(behavior, "black"),
            "states": format_intended_path(world, path, 24),
            "points": points[:: 1 + len(points) // _MAX_PATH_POINTS] + points[-1:],
            # A program's terminal states have no position, so the path's last point is labeled.
            "ending": "" if path.states[-1] in positions else _format_ending(world, path),
        }
    data = {
        "axes": [x._asdict(), y._asdict()],
        "frame": _convert_to_percent(map_figure, [(x.low, y.low), (x.high, y.high)]),
        "rows": [
            [y, line.breakpoints.tolist(), line.path_ids.tolist()] for y, line in trace.rows.items()
        ],
        "paths": paths,
    }
    return render_template(
        "explorer.html", data=data, map_figure=map_figure, world_figure=world_figure
    )


def _format_ending(world: World, path: Path) -> str:
    is_terminal = world.terminal[world.get_state_index(path.states[-1])]
    return f"ends in {truncate_label(str(path.states[-1]))}" if is_terminal else ""


def _convert_to_percent(figure: Figure, points: list[Any]) -> list[list[float]]:
    """Return data coordinates as percentages of the figure from its top left."""
    encode_page_svg(figure)  # The transforms are valid only once the layout is fixed.
    fractions = (figure.axes[0].transData - figure.transFigure).transform(np.array(points, float))
    return (fractions * [100, -100] + [0, 100]).round(2).tolist()
