"""Draw a world as boxes and arrows: solid for intended outcomes, and dotted for slips."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch, Patch
from matplotlib.path import Path as Curve
from matplotlib.transforms import Affine2D

from traitmap.views.style import GRAY, INK, PALE, truncate_label
from traitmap.worlds import Path, World

NodePositions = dict[str, tuple[float, float]]
Edges = dict[tuple[str, str], list[str]]  # By (tail, head), the actions that intend it.

MAX_GRAPH_STATES = 30
_MAX_LABELLED_EDGES = 24
_MAX_EDGES_WITH_SLIPS = 150
_CURVATURES = (0, 0.25, -0.25, 0.45, -0.45)


def draw_graph(
    axes: Axes, world: World, paths: Mapping[str, Path], colors: Mapping[str, str]
) -> NodePositions:
    """Draw the states nearest the start, with `paths` in `colors`, and return their positions."""
    states, edges = _find_subgraph(world)
    positions = _get_world_positions(world, states) or _compute_layered_positions(
        states, edges, world
    )
    low, high = np.min(list(positions.values()), axis=0), np.max(list(positions.values()), axis=0)
    font_size = float(np.clip(52 / len({x for x, _ in positions.values()}), 5.5, 10))
    boxes = {}
    for name, state in states.items():
        box: dict[str, Any] = {"boxstyle": "round,pad=0.4", "fc": "white", "ec": GRAY, "lw": 0.8}
        box |= {"ec": INK, "lw": 1.8} if world.start[state] else {}
        box |= {"fc": PALE} if world.terminal[state] else {}
        text = axes.text(
            *positions[name],
            truncate_label(name, 16),
            ha="center",
            va="center",
            fontsize=font_size,
            bbox=box,
        )
        boxes[name] = cast(Patch, text.get_bbox_patch())

    normalized_positions = {
        name: (position - low) / (high - low + 1) * [1.6, 1] for name, position in positions.items()
    }
    if len(edges) > _MAX_EDGES_WITH_SLIPS:
        edges = {pair: actions for pair, actions in edges.items() if actions}
        axes.set_title("Slips are omitted", loc="left", fontsize=9)
    for (tail, head), actions in edges.items():
        curvature = _select_curvature(
            normalized_positions, tail, head, is_bidirectional=(head, tail) in edges
        )
        path_styles: list[dict[str, Any]] = [
            {"color": colors[name], "lw": 2, "zorder": 3.6}
            for name, path in paths.items()
            if (tail, head) in pairwise(path.states)
        ]
        default_style = {"color": GRAY, "lw": 0.8, "ls": "-" if actions else ":", "zorder": 3.5}
        for index, style in enumerate(path_styles or [default_style]):
            arc = partial(_build_arc, [boxes[tail], boxes[head]], curvature + 0.14 * index)
            style |= {"arrowstyle": "-|>", "connectionstyle": arc, "in_layout": False}
            axes.add_artist(
                FancyArrowPatch(positions[tail], positions[head], mutation_scale=10, **style)
            )
        if actions and len(edges) <= _MAX_LABELLED_EDGES:
            _draw_edge_label(
                axes,
                [positions[tail], positions[head]],
                curvature,
                truncate_label(", ".join(actions), 18),
                font_size - 1.5,
            )
    axes.set(xlim=(low[0] - 0.5, high[0] + 0.5), ylim=(low[1] - 0.35, high[1] + 0.35))
    if len(positions) < len(world.states):
        note = f"{len(positions)} of {len(world.states):,} states, nearest the start"
        axes.set_title(note, loc="right", fontsize=9)
    return positions


def _find_subgraph(world: World) -> tuple[dict[str, int], Edges]:
    """Return the first states of a breadth-first search, with their indices, and their edges."""
    discovered: list[int] = [world.start_state]
    edges: Edges = defaultdict(list)
    for state in discovered:
        for state_action in range(*world.state_action_offsets[state : state + 2]):
            outcomes = world.next_state[
                slice(*world.outcome_offsets[state_action : state_action + 2])
            ]
            for rank, to in enumerate(outcomes.tolist()):
                if to not in discovered and len(discovered) < MAX_GRAPH_STATES:
                    discovered.append(to)
                if to in discovered and to != state:
                    actions = [world.actions[world.action_indices[state_action]]] * (rank == 0)
                    edges[world.states[state], world.states[to]] += actions
    return {world.states[state]: state for state in discovered}, edges


def _get_world_positions(world: World, states: dict[str, int]) -> NodePositions | None:
    if world.positions is None or np.isnan(world.positions[list(states.values())]).any():
        return None
    return {name: (world.positions[s, 1], -world.positions[s, 0]) for name, s in states.items()}


def _compute_layered_positions(states: dict[str, int], edges: Edges, world: World) -> NodePositions:
    """Arrange states in columns by distance from the start, terminal ones after their sources."""
    column = {world.states[world.start_state]: 0}
    for tail, head in edges:
        if head not in column or world.terminal[states[head]]:
            column[head] = max(column.get(head, 0), column[tail] + 1)
    layers = defaultdict(list)
    for name in sorted(states, key=lambda name: bool(world.terminal[states[name]])):
        layers[column[name]].append(name)
    return {
        name: (x, (len(layer) - 1) / 2 - y)
        for x, layer in layers.items()
        for y, name in enumerate(layer)
    }


def _select_curvature(
    normalized_positions: dict[str, np.ndarray], tail: str, head: str, *, is_bidirectional: bool
) -> float:
    """Return the minimum curvature at which an arrow avoids the other states."""
    others = np.array(
        [position for name, position in normalized_positions.items() if name not in (tail, head)]
    )
    fractions = np.linspace(0, 1, 21)[:, None]

    def compute_clearance(curvature: float) -> float:
        curve = _evaluate_curve(
            normalized_positions[tail], normalized_positions[head], curvature, fractions
        )
        return np.linalg.norm(curve[:, None] - others.reshape(-1, 2), axis=-1).min(initial=0.1)

    return max(
        [curvature for curvature in _CURVATURES if curvature > 0 or not is_bidirectional],
        key=compute_clearance,
    )


def _evaluate_curve(
    tail: np.ndarray, head: np.ndarray, curvature: float, fractions: Any
) -> np.ndarray:
    """Return the points of a quadratic curve at `fractions` of the way from `tail` to `head`."""
    normal = (head - tail)[::-1] * [1, -1]
    return tail + fractions * (head - tail) + 2 * fractions * (1 - fractions) * curvature * normal


def _build_arc(
    boxes: list[Patch],
    curvature: float,
    tail: np.ndarray,
    head: np.ndarray,
    *,
    shrinkA: float,
    **_: Any,
) -> Curve:
    """Return an arc in display coordinates, clipped to `boxes`. Matplotlib clips far slower."""
    fractions = np.linspace(0, 1, 600)[:, None]
    points = _evaluate_curve(tail, head, curvature, fractions)
    is_outside = np.ones(len(fractions), bool)
    for box in boxes:
        outline = np.asarray(box.get_verts())
        low, high = outline.min(axis=0) - shrinkA, outline.max(axis=0) + shrinkA
        is_outside &= ((points < low) | (points > high)).any(axis=1)
    visible = fractions[is_outside] if is_outside.sum() > 1 else fractions
    start, middle, end = _evaluate_curve(
        tail, head, curvature, np.linspace(visible[0], visible[-1], 3)
    )
    control_points = [start, 2 * middle - (start + end) / 2, end]
    return Curve(control_points, [Curve.MOVETO, Curve.CURVE3, Curve.CURVE3])


def _draw_edge_label(
    axes: Axes, endpoints: list[Any], curvature: float, text: str, font_size: float
) -> None:
    def get_midpoint_transform(_: Any) -> Affine2D:
        """Arrows curve in display coordinates, which are known only at draw time."""
        tail, head = axes.transData.transform(endpoints)
        return Affine2D().translate(*_evaluate_curve(tail, head, curvature, 0.5))

    style: dict[str, Any] = {"ha": "center", "va": "bottom", "size": font_size, "zorder": 4}
    style["bbox"] = {"fc": "white", "ec": "none", "pad": 0.5, "alpha": 0.85}
    axes.annotate(
        text, (0, 0), (0, 3), xycoords=get_midpoint_transform, textcoords="offset points", **style
    )
