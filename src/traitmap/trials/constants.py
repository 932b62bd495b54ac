"""The levels, priors and thresholds of the trial analysis, each with its reason."""

import numpy as np

# Tests and intervals

SIGNIFICANCE_LEVEL = 0.05  # Two-sided, as trials are conventionally reported.
INTERVAL_QUANTILE = 1 - SIGNIFICANCE_LEVEL / 2
# The stated design is trusted unless the log is this unlikely under it.
DESIGN_REJECTION_LEVEL = 0.001
# With fewer people, a training fold or a clustered variance has no degrees of freedom to spare.
MIN_PERSON_COUNT = 4
# Beyond this count, no person has enough leverage to need the small-sample correction.
MAX_PEOPLE_FOR_CORRECTION = 2000

# Covariates and weights

# The numerator of the stabilized weights if the propensities vary. It affects only precision.
DEFAULT_NUMERATOR_PROBABILITY = 0.5
# A person's mean earlier score is shrunk toward 0 as if by this many average scores.
HISTORY_PRIOR_COUNT = 4
# With fewer missing values than this, nothing can be learned about people who lack a feature.
MIN_MISSING_COUNT = 5
# The floor of an estimated probability, which caps an inverse-probability weight at 20.
MIN_ESTIMATED_PROBABILITY = 0.05
# Ridge penalties on standardized slopes: negligible in a typical log, stabilizing in a tiny one.
LINEAR_RIDGE_PENALTY = 10.0
LOGIT_RIDGE_PENALTY = 2.0
# With fewer rows, regression adjustment adds more variance to an effect than it removes.
MIN_ROWS_PER_COVARIATE = 20
# Auxiliary models, which only reduce noise or check the design, use at most this many decisions.
MAX_SAMPLE_SIZE = 100_000

# The default method

# An action with fewer decisions in a state is not recommended there, since one outlier could win.
DEFAULT_MIN_COUNT = 5
# The grid of τ, the standard deviation between actions in units of the data's, and its prior
# given τ > 0. The mode is 0.1, because behavioral interventions mostly have small effects.
TAU_GRID = np.array([0, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6])
TAU_PRIOR = np.array([0.1, 0.2, 0.3, 0.2, 0.1, 0.07, 0.03])
# The prior odds of τ > 0 for main effects, one-feature interactions and higher-order ones.
PRIOR_ODDS_BY_DEGREE = np.array([4.0, 1.0, 0.1])
# Dirichlet concentrations from almost no pooling of actions' transitions to almost full pooling.
DIRICHLET_CONCENTRATIONS = 4.0 ** np.arange(7)
# Once one feature has shown that tailoring matters, another needs only this log Bayes factor.
ADDITIONAL_FEATURE_THRESHOLD = np.log(2)
POSTERIOR_DRAW_COUNT = 4000  # A probability of being best has a standard error under 1%.

# Resampling

FOLD_COUNT = 5  # Each training set has 80% of the people, so its policy resembles the final one.
SPLIT_REPEAT_COUNT = 5  # Enough to estimate the variance between splits.
# With this much data, half of the people are enough to learn from and half to test on.
SINGLE_SPLIT_MIN_DECISIONS = 400_000
SINGLE_SPLIT_MIN_PEOPLE = 200
MAX_BOOTSTRAP_COUNT = 100  # A selection frequency has a standard error of at most 5%.
MAX_PERMUTATION_COUNT = 20  # Only their mean is reported.
