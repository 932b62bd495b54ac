"""Time one peer for `solver.py`, in the peer's own environment.

    python solver_peers.py PEER DIRECTORY

For each problem file in DIRECTORY, every method of the peer solves for one user at a tolerance of
1e-6. The two fastest then solve runs of neighboring discounts, each from the previous solution.
Only calls of the peer are timed: its input is converted beforehand, and also rebuilt for each
discount outside the timing. A method is run only once, and on no batch, if for one
user it takes five times as long as an earlier peer.
"""

import json
import multiprocessing
import sys
import time
from pathlib import Path

import numpy as np
from scipy import sparse

TOLERANCE = 1e-6
MAX_RELATIVE_ERROR = 1e-3  # A method that misses the reference values by more does not count.
MAX_DENSE_STATES = 600
MAX_POLICY_ITERATIONS = 50
MAX_REPETITIONS = 4
RUN_LENGTH = 3
MAX_SLOWDOWN = 5
TIMEOUT_SECONDS = 1


class QuantEcon:
    def __init__(self, transitions, rewards, is_dense):
        self.transitions, self.rewards = sparse.csr_matrix(transitions), rewards
        self.methods = [] if is_dense else ["sparse mpi", "sparse vi"]
        if len(rewards) <= MAX_DENSE_STATES:
            self.matrix = transitions.toarray().reshape(*rewards.shape, -1)
            self.methods += ["dense mpi", "dense pi"] + ["sparse pi"] * (not is_dense)

    def prepare_constructor(self, method, discount):
        from quantecon.markov import DiscreteDP

        if method.startswith("dense"):
            return lambda: DiscreteDP(self.rewards, self.matrix, discount)
        indices = np.indices(self.rewards.shape).reshape(2, -1)
        return lambda: DiscreteDP(self.rewards.ravel(), self.transitions, discount, *indices)

    def solve(self, model, method, initial):
        # Policy iteration can cycle between tied policies, whose values are already optimal.
        max_iterations = MAX_POLICY_ITERATIONS if method.endswith(" pi") else 100_000
        options = {"v_init": initial, "epsilon": TOLERANCE, "max_iter": max_iterations}
        return model.solve(method.split()[1], **options).v

    def solve_horizon(self, model, horizon):
        from quantecon.markov import backward_induction

        return backward_induction(model, horizon)[0][0]


class MdpSolver:
    methods = ("mpi standard", "mpi gs", "pi standard", "vi standard", "vi gs")

    def __init__(self, transitions, rewards, _is_dense):
        def split_rows(entries):
            rows = [row.tolist() for row in np.split(entries, transitions.indptr[1:-1])]
            return [rows[i : i + rewards.shape[1]] for i in range(0, len(rows), rewards.shape[1])]

        self.arguments = {
            "rewards": rewards.tolist(),
            "tranMatProbs": split_rows(transitions.data),
            "tranMatColumns": split_rows(transitions.indices),
        }

    def prepare_constructor(self, _method, discount):
        import mdpsolver

        def construct():
            model = mdpsolver.model()
            model.mdp(discount=discount, **self.arguments)
            return model

        return construct

    def solve(self, model, method, initial):
        algorithm, update = method.split()
        options = {"makeFinalCheck": False, "parallel": False, "initValueVector": initial or []}
        model.solve(algorithm, TOLERANCE, update, **options)
        return model.getValueVector()


class Storm:
    """The discount is a probability of 1 - γ of entering an extra, final state."""

    methods = ("topological", "value_iteration", "policy_iteration")

    def __init__(self, transitions, rewards, _is_dense):
        import stormpy

        self.transitions, self.rewards = transitions, rewards
        (self.formula,) = stormpy.parse_properties('Rmax=? [F "end"]')
        # Absorbing states without a reward are final too, which keeps acyclic worlds acyclic.
        states = np.repeat(np.arange(len(rewards)), rewards.shape[1])
        loops = transitions[np.arange(len(states)), states].reshape(rewards.shape)
        is_final = (np.isclose(loops, 1) & (rewards == 0)).all(axis=1)
        self.final_states = [*np.flatnonzero(is_final).tolist(), len(rewards)]

    def prepare_constructor(self, _method, discount):
        from stormpy import datastructures, models

        row_count, state_count = self.transitions.shape
        blocks = [[discount * self.transitions, np.full((row_count, 1), 1 - discount)]]
        entries = sparse.block_array([*blocks, [None, np.ones((1, 1))]], format="csr").tocoo()
        columns = entries.row.tolist(), entries.col.tolist(), entries.data.tolist()
        groups = list(range(0, row_count + 1, self.rewards.shape[1]))
        rewards = [*self.rewards.ravel().tolist(), 0.0]

        def construct():
            builder = datastructures.SparseMatrixBuilder[float](
                rows=row_count + 1,
                columns=state_count + 1,
                entries=entries.nnz,
                has_custom_row_grouping=True,
                row_groups=len(groups),
            )
            builder.add_next_values(*columns, groups)
            labels = models.StateLabeling(state_count + 1)
            for label, states in {"init": [0], "end": self.final_states}.items():
                labels.add_label(label)
                for state in states:
                    labels.add_label_to_state(label, state)
            reward = models.SparseRewardModel[float](optional_state_action_reward_vector=rewards)
            components = models.SparseModelComponents[float](builder.build(), labels, {"": reward})
            return models.SparseMdp[float](components)

        return construct

    def solve(self, model, method, initial):
        import stormpy

        environment, hint = stormpy.Environment(), None
        methods = stormpy.environments.MinMaxMethod
        environment.solver().min_max().method = getattr(methods, method.upper())
        if initial is not None:
            hint = stormpy.ExplicitModelCheckerHint[float]()
            hint.set_result_hint(initial)
        return stormpy.model_checking(model, self.formula, environment=environment, hint=hint)


def compile_quantecon():
    peer = QuantEcon(sparse.csr_array(np.full((4, 2), 0.5)), np.eye(2), False)
    for method in peer.methods:
        peer.solve(peer.prepare_constructor(method, 0.5)(), method, None)


def time_call(function, *arguments):
    start_time = time.process_time()
    result = function(*arguments)
    return time.process_time() - start_time, result


def time_solve(peer, model, method, initial):
    seconds, result = time_call(peer.solve, model, method, initial)
    return seconds, result.get_finite_value_vector() if isinstance(peer, Storm) else result


def finishes_in_time(peer, model, method):
    """Try `method` in a child process, since Storm's policy iteration can run for minutes."""
    process = multiprocessing.get_context("fork").Process(
        target=peer.solve, args=(model, method, None)
    )
    process.start()
    process.join(TIMEOUT_SECONDS)
    process.kill()
    return process.exitcode == 0


def read_time_limit(file):
    """Return the seconds for one user beyond which a method is dropped."""
    earlier = [json.loads(path.read_text())[file.stem] for path in file.parent.glob("*.json")]
    seconds = [result["single"][0] for result in earlier if result]
    return MAX_SLOWDOWN * min(seconds, default=np.inf)


def measure_problem(peer_type, file):
    """Return (seconds, method) by measurement."""
    print(f"{peer_type.__name__}: {file.stem}", file=sys.stderr)
    time_limit = read_time_limit(file)
    data = np.load(file)
    rewards, expected, discount = data["rewards"], data["values"], float(data["discount"])
    arrays = data["data"], data["indices"], data["indptr"]
    transitions = sparse.csr_array(arrays, shape=(rewards.size, len(rewards)))
    peer = peer_type(transitions, rewards, bool(data["is_dense"]))
    single, first = {}, {}
    for method in peer.methods:
        construct, build_times, times = peer.prepare_constructor(method, discount), [], []
        if method == "policy_iteration" and not finishes_in_time(peer, construct(), method):
            continue
        # A solved model may keep its solution, so each repetition builds a new one.
        for repetition in range(MAX_REPETITIONS):
            if repetition and min(times) > max(2 * min(single.values(), default=np.inf), 0.05):
                break
            build_seconds, model = time_call(construct)
            seconds, values = time_solve(peer, model, method, None)
            build_times.append(build_seconds)
            times.append(seconds)
            if min(times) > time_limit:
                break
        error = abs(np.array(values)[: len(expected)] - expected).max()
        if error <= MAX_RELATIVE_ERROR * abs(expected).max():
            single[method], first[method] = min(times), min(times) + min(build_times)
    if not single:
        return {}
    batch = {}
    for method in sorted(single, key=single.get)[:2]:
        if single[method] > min(3 * min(single.values()), time_limit):
            continue
        times = []
        for start in np.linspace(0, len(data["discounts"]) - RUN_LENGTH, 9)[1::2].astype(int):
            values = None
            for index, value in enumerate(data["discounts"][start : start + RUN_LENGTH].tolist()):
                model = peer.prepare_constructor(method, value)()
                seconds, values = time_solve(peer, model, method, values)
                times += [seconds] * (index > 0)
        batch[method] = np.mean(times)
    results = {"single": single, "first": first, "batch": batch}
    if peer_type is QuantEcon:
        results["horizon"] = {}
        for method in {name.split()[0] for name in single}:
            arguments = peer.prepare_constructor(method, discount)(), int(data["horizon"])
            times = [time_call(peer.solve_horizon, *arguments)[0] for _ in range(3)]
            results["horizon"][method] = min(times)
    return {
        key: min((x, name) for name, x in times.items()) for key, times in results.items() if times
    }


if __name__ == "__main__":
    name, directory = sys.argv[1], Path(sys.argv[2])
    peer_type = {"quantecon": QuantEcon, "stormpy": Storm, "mdpsolver": MdpSolver}[name]
    if peer_type is QuantEcon:
        compile_quantecon()
    results = {file.stem: measure_problem(peer_type, file) for file in directory.glob("*.npz")}
    (directory / f"{name}.json").write_text(json.dumps(results))
