"""The built-in learners in plain Python, written from their documented equations."""

from collections import defaultdict

import numpy as np
from scipy.special import softmax

import traitmap as tm


class ReferenceLearner:
    """Q-learning, or the hybrid if `model_weight` is given."""

    def __init__(self, world, traits):
        self.traits = {"model_weight": 0, **traits}
        self.outcomes = defaultdict(dict)
        probabilities = iter(world.compute_probabilities())
        for state, action, outcomes in world.iterate_transitions():
            self.outcomes[state][action] = [(x.to, next(probabilities)) for x in outcomes]
        self.outcomes = dict(self.outcomes)
        pairs = [(state, action) for state in self.outcomes for action in self.outcomes[state]]
        self.initial_values = dict.fromkeys(pairs, traits["initial_value"])
        self.initial_rewards = {
            (s, a): value * sum(p for to, p in self.outcomes[s][a] if to not in self.outcomes)
            for (s, a), value in self.initial_values.items()
        }
        self.values, self.rewards = dict(self.initial_values), dict(self.initial_rewards)
        self.kernel, self.surprise, self.last_action = defaultdict(float), {}, {}
        self.eligibility, self.visited = {}, set(self.outcomes)

    def begin_episode(self):
        for pair in self.values:
            if pair[0] not in self.visited:
                self.forget_pair(pair)
        self.eligibility, self.visited = {}, set()

    def forget_pair(self, pair):
        rate = self.traits["forgetting"]
        self.values[pair] += rate * (self.initial_values[pair] - self.values[pair])
        self.rewards[pair] += rate * (self.initial_rewards[pair] - self.rewards[pair])

    def get_best(self, values, state):
        return max((values[state, action] for action in self.outcomes.get(state, ())), default=0)

    def get_rate(self, error):
        return self.traits["loss_learning_rate" if error < 0 else "learning_rate"]

    def compute_values(self, state):
        planned, weight = dict.fromkeys(self.values, 0), self.traits["model_weight"]
        for _ in range(30 if weight else 0):
            for s, a in planned:
                future = sum(p * self.get_best(planned, to) for to, p in self.outcomes[s][a])
                planned[s, a] = self.rewards[s, a] + self.traits["discount"] * future
        pairs = [(state, action) for action in self.outcomes[state]]
        return np.array([weight * planned[x] + (1 - weight) * self.values[x] for x in pairs])

    def compute_policy(self, state):
        actions, traits = list(self.outcomes[state]), self.traits
        bonuses = [
            self.kernel[state, action]
            + self.surprise.get((state, action), 0)
            + traits["perseveration"] * (self.last_action.get(state) == action)
            for action in actions
        ]
        policy = softmax(traits["rationality"] * self.compute_values(state) + bonuses)
        policy = (1 - traits["lapse"]) * policy + traits["lapse"] / len(actions)
        return dict(zip(actions, policy, strict=True))

    def learn_outcome(self, state, action, reward, next_state):
        traits, chosen = self.traits, (state, action)
        error = reward + traits["discount"] * self.get_best(self.values, next_state)
        error -= self.values[chosen]
        decay = traits["discount"] * traits["trace"]
        self.eligibility = {pair: decay * x for pair, x in self.eligibility.items()} | {chosen: 1}
        for pair, eligibility in self.eligibility.items():
            self.values[pair] += self.get_rate(error) * error * eligibility
        reward_error = reward - self.rewards[chosen]
        self.rewards[chosen] += self.get_rate(reward_error) * reward_error
        for other in self.outcomes[state]:
            weight = traits["kernel_weight"] + bool(self.visited) * traits["kernel_offset"]
            distance = (other == action) * weight - self.kernel[state, other]
            self.surprise[state, other] = (other == action) * traits["surprise_weight"] * error
            self.kernel[state, other] += traits["kernel_rate"] * distance
            if other != action:
                self.forget_pair((state, other))
                for table, x in ((self.values, error), (self.rewards, reward_error)):
                    table[state, other] -= traits["counterfactual_weight"] * self.get_rate(x) * x
        self.last_action[state] = action
        self.visited.add(state)
        return error


class ReferenceConfidenceLearner(ReferenceLearner):
    """It solves the world exactly before every decision."""

    def __init__(self, world, traits):
        neutral = {"initial_value": 0, "forgetting": 0}
        super().__init__(world, neutral | traits)
        self.world, self.confidence = world.set(agent="naive"), traits["confidence"]

    def compute_values(self, state):
        settings = {"confidence": self.confidence, "discount": self.traits["discount"]}
        values = tm.solve(self.world, rationality=np.inf, **settings).action_values
        return values[self.world.state_indices == self.world.get_state_index(state)]

    def learn_outcome(self, state, action, reward, next_state):
        outcomes, self.last_action[state] = self.outcomes[state][action], action
        error = (next_state == outcomes[0][0]) - self.confidence if len(outcomes) > 1 else 0
        self.confidence += self.get_rate(error) * error
        return error


def iterate_decisions(world, rows, traits):
    """Yield each row of one person's log, its action probabilities and its prediction error."""
    learner_class = ReferenceConfidenceLearner if "confidence" in traits else ReferenceLearner
    learner, block = None, None
    for row in rows.itertuples():
        if learner is None or getattr(row, "block", None) != block:
            learner, block = learner_class(world, traits), getattr(row, "block", None)
        if row.step == 0:
            learner.begin_episode()
        policy = learner.compute_policy(row.state)
        yield row, policy, learner.learn_outcome(row.state, row.action, row.reward, row.next_state)
