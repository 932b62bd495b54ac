"""The coach's priors, grids and thresholds, each with its reason.

Stored messages are indexed by `EFFECT_MULTIPLES` and by the noise hypotheses, so a change to
either grid needs a new version of the file format.
"""

import numpy as np

# The prior over traits is thinned to this many draws, which keeps a step under a millisecond.
PRIOR_DRAW_COUNT = 1024
# Rarer behaviors are pooled into one category, since the cost of a step grows with the count.
MAX_BEHAVIOR_CATEGORIES = 6
# The probability that an episode's behavior is uniformly random. No posterior can become empty.
BEHAVIOR_LAPSE = 0.003
# People change, so only this many recent episodes enter a person's posterior.
EPISODE_WINDOW = 20
# With no known end, a person is expected to stay as long again as so far, and at least this long.
MIN_LOOKAHEAD_EPISODES = 4
# Later episodes reveal part of the same information, so its advantage falls by this factor in each.
INFORMATION_DECAY = 0.7

# The candidate true mean shifts, as multiples of the given one: from reversed to 2.5 times.
EFFECT_MULTIPLES = np.arange(-9, 16) / 6
# The prior over them is a mixture. The given effect is probably about right, but it may be zero,
# or anywhere on the grid.
EFFECT_NEAR_GIVEN_PROBABILITY = 0.85
EFFECT_NEAR_GIVEN_STANDARD_DEVIATION = 0.2
EFFECT_ZERO_PROBABILITY = 0.05
EFFECT_UNIFORM_PROBABILITY = 0.1
# Interventions often fail together. With this probability the menu is ineffective, and each effect
# is then zero with the second. Both are part of `EFFECT_ZERO_PROBABILITY`.
INEFFECTIVE_MENU_PROBABILITY, INEFFECTIVE_ZERO_PROBABILITY = 0.04, 0.95
# The ends of the reported 90% credible interval.
EFFECT_INTERVAL_QUANTILES = (0.05, 0.95)

# Rationality times the median action gap, so that noise levels do not depend on the reward unit.
RELATIVE_RATIONALITIES = 3.0 ** np.arange(6, -1, -1)
# The prior probability that everyone is noise-free, as a behavior map assumes.
NOISE_FREE_PROBABILITY = 0.85
# The prior probability that one of these proportions of people is spread over all noise levels.
HETEROGENEOUS_NOISE_PROBABILITY = 0.02
HETEROGENEOUS_NOISE_PROPORTIONS = (0.02, 0.1, 0.4, 1)
# This only keeps each level possible. A larger value biases the effects: where no noisy person
# appears, it favors the effects under which such a person would be undetected.
NOISE_OUTLIER_PROPORTION = 1e-6
# Above this posterior probability of being noise-free, steps are matched against plans. Above
# this probability of being noisy, they are scored by their likelihood.
NOISE_DECISION_THRESHOLD = 0.5

# These bound the evidence of one step, and of one episode, in case the model is misspecified.
MIN_STEP_PROBABILITY = 0.003
MIN_EPISODE_LOG_LIKELIHOOD_RATIO = -30

# Noise-free responses are step functions of the shift and need a fine grid. Noisy ones are smooth.
SHIFT_GRID_SIZE = 128
NOISY_SHIFT_GRID_SIZE = 32
# The grid covers this many standard deviations of a shift, which omits a probability under 0.001.
SHIFT_GRID_STANDARD_DEVIATIONS = 3.5
# Simulated episodes per noisy user and shift. Adjacent shifts are averaged, so few are needed,
# except on a grid of one shift.
EPISODES_PER_SHIFT = 8
EPISODES_PER_SINGLE_SHIFT = 64

# A comparison calls the coach's lead clear above this many standard errors (about 95%).
CLEAR_LEAD_STANDARD_ERRORS = 2
# A smaller gain of the oracle is rounding error, and no proportion of it is reported.
MIN_ORACLE_GAIN = 1e-6
# Proportions of a smaller gain are mostly noise, so text and figures give changes in score.
SMALL_ORACLE_GAIN = 0.02

# Decisions at each step. Policies are tabulated at these multiples of a shift, and interpolated.
STEP_MULTIPLE_KNOTS = np.array([-1.5, -1, -0.5, 0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, 2.5])
# The candidate proportions of an effect that each delivery to a person removes, and their prior.
WEAR_OFF_RATES = np.array([0, 0.08, 0.18, 0.32, 0.55])
WEAR_OFF_PROBABILITIES = np.array([0.6, 0.16, 0.11, 0.08, 0.05])
# After this many deliveries, an effect wears off no further.
MAX_REPETITIONS = 30
# People change, so only this many recent decisions enter a person's posterior.
STEP_WINDOW = 32
# Single choices reveal noise more precisely than behaviors do, so this grid is finer.
STEP_RELATIVE_RATIONALITIES = 2.0 ** np.arange(5, -2, -1)
# Real people's single choices are rarely free of noise.
STEP_NOISE_FREE_PROBABILITY = 0.1
# The particles per noise level. Fewer are used where the table would exceed `STEP_TABLE_CELLS`.
MIN_STEP_PARTICLES, MAX_STEP_PARTICLES = 24, 384
STEP_TABLE_CELLS = 25_000_000
MAX_PROGRAM_CELLS = 250_000_000
# The Gauss-Hermite nodes over which a shift with a spread is averaged.
SHIFT_NODE_COUNT = 3
# Ability may differ from confidence, so an action's outcome is weaker evidence than the choice.
MIN_TRANSITION_PROBABILITY = 0.05

# A policy on features. A prompt's weight in the dose falls by this factor per decision.
DOSE_DECAY = 0.7
# By default, this much of the probability is spread evenly: 0.1 to 0.9 with two actions.
DEFAULT_UNIFORM_PROBABILITY = 0.2
# Prior standard deviations, in standard deviations of the noise, for standardized features.
BASELINE_PRIOR_SCALE = 1.0
EFFECT_PRIOR_SCALE = 0.3
MODERATOR_PRIOR_SCALE = 0.2
PERSON_BASELINE_SCALE = 0.7
PERSON_EFFECT_SCALE = 0.15
# The variance of person-level effects is learned. Its prior counts as 1,000 pairs of decisions.
PERSON_EFFECT_PRIOR_WEIGHT = 100
# A trial's effects have a coefficient of 1 with this standard deviation, so they can be unlearned.
TRIAL_WEIGHT_STANDARD_DEVIATION = 0.5
# A trial's decision counts as this many of the deployment's, whose people may differ.
TRIAL_DECISION_WEIGHT = 0.25
# The noise's standard deviation before any outcome, on rewards from -1 to 1.
PRIOR_NOISE_STANDARD_DEVIATION = 0.5
# The cost of a step is cubic in the number of coefficients, and a person's statistics quadratic.
MAX_COEFFICIENTS = 200
