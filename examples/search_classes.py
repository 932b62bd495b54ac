"""Search small random worlds for the simplest one of each class.

Usage: python examples/search_classes.py [WORLDS] [SEED]

A world is a list of moves (state, to, kind, reward). A move is sure, or it succeeds with
probability `confidence` and otherwise stalls or risks ending the episode. Only success pays. Each
distinct path is a behavior. Simpler means fewer moves, then fewer states, then smaller rewards.
"""

import sys
from collections import Counter
from contextlib import suppress

import traitmap as tm
from traitmap.worlds import world_from_transitions

END = "end"
REWARDS = [0, 0, 0, 1, 2, 3, 5, 10, 20, -1, -2, -5]


def build_world(moves):
    def list_outcomes(state, to, kind, reward):
        failure = (state if kind == "stall" else END, "1 - confidence")
        return [(to, 1, reward)] if kind == "sure" else [(to, "confidence", reward), failure]

    return world_from_transitions(
        [(move[0], index, list_outcomes(*move)) for index, move in enumerate(moves)],
        start="a",
        terminal=[END],
        behaviors=lambda path: " ".join(path.actions),
    )


def sample_moves(rng):
    states = [*"abcd"[: rng.integers(1, 5)], END]
    return [
        (
            state,
            str(rng.choice(states[index + 1 :])),
            str(rng.choice(["sure", "stall", "risk"])),
            int(rng.choice(REWARDS)),
        )
        for index, state in enumerate(states[:-1])
        for _ in range(rng.integers(1 + (index == 0), 4))
    ]


def compute_class(moves):
    """Return the class, or None if the world is invalid or a switch is within 1% of a corner."""
    with suppress(tm.InputError):
        behavior_map = tm.behavior_map(build_world(moves), resolution=4)
        values = [switch.at for switches in behavior_map.switches.values() for switch in switches]
        if all(0.406 < value < 0.984 for value in values):
            return tuple(behavior_map.map_class)
    return None


def compute_complexity(moves):
    return len(moves), len({move[0] for move in moves}), sum(abs(move[3]) for move in moves)


def simplify_moves(moves):
    """Drop moves for as long as the class stays."""
    target_class = compute_class(moves)
    for index in reversed(range(len(moves))):
        if compute_class(fewer := moves[:index] + moves[index + 1 :]) == target_class:
            return simplify_moves(fewer)
    return moves


def search_batch(count, rng):
    return [(compute_class(moves := sample_moves(rng)), moves) for _ in range(count)]


def main(worlds=4000, seed=0):
    batches = tm.parallel.run(search_batch, [20] * (worlds // 20), label="Searching", seed=seed)
    results = sorted(
        (pair for batch in batches for pair in batch if pair[0]),
        key=lambda pair: compute_complexity(pair[1]),
    )
    print(
        "| Class | Met | Atomic world | Behaviors | Simplest world found |\n|---|---|---|---|---|"
    )
    for map_class, count in Counter(pair[0] for pair in results).most_common():
        candidates = [moves for other, moves in results if other == map_class][:5]
        moves = min(map(simplify_moves, candidates), key=compute_complexity)
        behavior_map = tm.behavior_map(build_world(moves))
        text = "; ".join(f"{state}→{to} {kind} {reward}" for state, to, kind, reward in moves)
        behavior_count = len(behavior_map.behaviors)
        atom = tm.maps.atlas(behavior_map).atom or ("new" if any(map_class) else "none")
        print(f"| {behavior_map.map_class} | {count} | {atom} | {behavior_count} | {text} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
