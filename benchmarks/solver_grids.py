"""Slippery grids whose users differ in confidence too: batches and maps beside QuantEcon.

    python benchmarks/solver_grids.py [users] [maps] [threads] [startup] [huge]

The peer gets its best method for the size, the previous user's values as its first guess, users in
an order that keeps neighbors together, and ready-made arrays: only its `solve` is timed.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

import numba  # noqa: E402
import numpy as np  # noqa: E402
from quantecon.markov import DiscreteDP  # noqa: E402
from scipy import sparse  # noqa: E402

import traitmap as tm  # noqa: E402
from traitmap.worlds import BUILT_IN, Cell, world_from_grid  # noqa: E402

# Side of the grid: (our users, the peer's users).
SIZES = {7: (100_000, 1_500), 20: (10_000, 300), 100: (400, 40)}
MAX_DENSE_STATES = 400
RUN_LENGTH = 10


def build_grid(side, step_reward):
    """A small prize in one far corner and a big one in another. A failed move goes anywhere."""
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "s" + "." * (side - 2) + "B"]
    legend = {
        "s": Cell(name="small", reward=20, terminal=True),
        "B": Cell(name="big", reward=100, terminal=True),
    }
    return world_from_grid(rows, legend, motion="scatter", step_reward=step_reward)


def build_peer_problem(world, discount, confidence, dense):
    """One user's problem in state-action form, with terminal states that loop."""
    terminal_states = np.flatnonzero(world.terminal)
    loops = sparse.eye_array(len(world.states), format="csr")[terminal_states]
    state = np.concatenate([world.state_indices, terminal_states])
    action = np.concatenate([world.action_indices, np.zeros(len(terminal_states), int)])
    order = np.lexsort((action, state))
    transitions = sparse.vstack(
        [world.build_transition_matrix(confidence=confidence), loops]
    ).tocsr()[order]
    rewards = np.append(
        world.compute_expected_rewards(confidence=confidence), np.zeros(len(terminal_states))
    )
    transitions = transitions.toarray() if dense else sparse.csr_matrix(transitions)
    return DiscreteDP(rewards[order], transitions, discount, state[order], action[order])


def time_peer(world, discounts, confidences):
    """Seconds per user at the peer's best method, with that method and its values."""
    methods = [("modified_policy_iteration", False)]
    if len(world.states) <= MAX_DENSE_STATES:
        methods += [("policy_iteration", True), ("modified_policy_iteration", True)]
    results = []
    for method, dense in methods:
        values, times = [None], []
        for discount, confidence in zip(discounts, confidences, strict=True):
            problem = build_peer_problem(world, discount, confidence, dense)
            started = time.process_time()
            solved = problem.solve(method=method, v_init=values[-1], epsilon=1e-6)
            times.append(time.process_time() - started)
            values.append(solved.v)
        name = f"{'dense' if dense else 'sparse'} {method.replace('_', ' ')}"
        # The first user of each run has no near neighbor to start from, and is not counted.
        results.append(
            (np.reshape(times, (-1, RUN_LENGTH))[:, 1:].mean(), name, np.array(values[1:]))
        )
    return min(results, key=lambda result: result[0])


def time_fastest(function, repeats=3, clock=time.process_time):
    times = []
    for _ in range(repeats):
        started = clock()
        function()
        times.append(clock() - started)
    return min(times)


def draw_users(count):
    discount, confidence = np.random.default_rng(0).uniform(0.4, 0.99, (2, count))
    return {"discount": discount, "confidence": confidence}


def select_neighboring_users(users, count):
    """Runs of ten users who lie as close together as ours do, spread over the whole map."""
    strips = round((len(users["discount"]) / 8) ** 0.5)
    strip = np.floor((users["discount"] - 0.4) / 0.59 * strips)
    order = np.lexsort((np.where(strip % 2, -1, 1) * users["confidence"], strip))
    starts = np.linspace(0, len(order) - RUN_LENGTH, count // RUN_LENGTH).astype(int)
    return order[(starts[:, None] + np.arange(RUN_LENGTH)).ravel()]


def benchmark_users():
    print("states  step cost   ours us/user   peer us/user   ratio   largest difference")
    for side, (user_count, peer_count) in SIZES.items():
        for step_reward in (0, -1):
            world, users = build_grid(side, step_reward), draw_users(user_count)
            values = tm.solve(world, **users).values.to_numpy()
            seconds = time_fastest(lambda w=world, u=users: tm.solve(w, **u), 2) / user_count
            indices = select_neighboring_users(users, peer_count)
            peer, method, peer_values = time_peer(
                world, *(column[indices] for column in users.values())
            )
            difference = abs(values[indices] - peer_values).max()
            print(
                f"{side**2:6,} {-step_reward:10} {seconds * 1e6:14,.1f} {peer * 1e6:14,.0f} "
                f"{peer / seconds:6.1f}x   {difference:.0e}  ({method})"
            )


def benchmark_maps():
    print("world              map ms   peer's 1000 x 1000 grid, s (from 200 users)   ratio")
    # Twenty runs of ten neighbors along the grid's rows, each run starting from the one before.
    ticks = np.linspace(0.4, 0.99, 1000)
    discounts = ticks[
        (np.linspace(0, 990, 20).astype(int)[:, None] + np.arange(RUN_LENGTH)).ravel()
    ]
    confidences = np.repeat(ticks[np.arange(20) * 7 % 20 * 50], RUN_LENGTH)
    for name, build in BUILT_IN.items():
        if (world := build()).horizon is None:
            seconds = time_fastest(lambda w=world: tm.behavior_map(w).regions, 5)
            peer = time_peer(world, discounts, confidences)[0] * 1e6
            print(f"{name:16} {seconds * 1e3:8.1f} {peer:45.0f} {peer / seconds:7,.0f}x")


def benchmark_threads():
    print("states   two threads against one")
    for side, (count, _) in SIZES.items():
        world, users = build_grid(side, 0), draw_users(2 * count)
        seconds = []
        for numba.config.NUMBA_NUM_THREADS in (2, 1):
            seconds.append(time_fastest(lambda w=world, u=users: tm.solve(w, **u), 3, time.time))
        print(f"{side**2:6,} {seconds[1] / seconds[0]:24.2f}x")


def benchmark_startup():
    program = str(Path(sys.executable).parent / "traitmap")
    with tempfile.TemporaryDirectory() as cache:
        for label, arguments, repeats in [
            ("map wall --json, the first time", "map wall --json", 1),
            ("map wall --json, with cached kernels", "map wall --json", 3),
            ("--help", "--help", 3),
        ]:
            options = {"env": os.environ | {"NUMBA_CACHE_DIR": cache}, "capture_output": True}
            run = partial(subprocess.run, [program, *arguments.split()], check=True, **options)
            print(f"{label}: {time_fastest(run, repeats, time.time):.2f} s")


def benchmark_huge_world():
    """Run it alone: the peak memory is that of the whole process."""
    numba.config.NUMBA_NUM_THREADS = 2
    started, side = time.time(), 317
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "s" + "." * (side - 2) + "B"]
    rewards = {"s": ("small", 1e-20), "B": ("big", 100)}
    legend = {key: Cell(name=n, reward=r, terminal=True) for key, (n, r) in rewards.items()}
    user_types = tm.behavior_map(world_from_grid(rows, legend, motion="scatter"))
    print(
        f"{side**2:,} states: class {user_types.map_class}, {len(user_types.regions)} regions, "
        f"{time.time() - started:.0f} s on two threads, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"
    )


if __name__ == "__main__":
    numba.config.NUMBA_NUM_THREADS = 1
    parts = {
        "users": benchmark_users,
        "maps": benchmark_maps,
        "threads": benchmark_threads,
        "startup": benchmark_startup,
    }
    for part in sys.argv[1:] or parts:
        (parts | {"huge": benchmark_huge_world})[part]()
