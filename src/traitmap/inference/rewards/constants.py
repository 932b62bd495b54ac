"""The statistical constants of reward inference. Limits on size are beside the code they guard."""

# Identifiability.

# A smaller singular value counts as 0. It is far above the rounding error of a long recursion.
RANK_TOLERANCE = 1e-9
# A singular value within this factor of RANK_TOLERANCE makes the verdict borderline.
RANK_MARGIN = 100
# A reward change within this distance of a constant is one: RANK_TOLERANCE times RANK_MARGIN.
CONSTANT_TOLERANCE = 1e-7
# Standard errors are for a modest study, unless `episodes` is given.
DEFAULT_EPISODES = 200

# Inverse reinforcement learning.

# The traits that enter the likelihood through the discount ratios alone, and so can be fitted.
DISCOUNTING_TRAITS = ("discount", "present_bias", "impatience")
# The Cauchy scale of an unconstrained trait: half of the prior is on discounts from 0.05 to 0.95.
TRAIT_PRIOR_SCALE = 3.0
# Unconstrained starting values. The likelihood can have modes at a slight and a strong bias.
TRAIT_STARTS = (2.0, -0.5)
# The optimizer stops at this gradient, which is in standard errors since the unknowns are whitened.
GRADIENT_TOLERANCE = 3e-3
# The upper quantile of a central 90% interval, the level that `fit` reports too.
INTERVAL_QUANTILE = 0.95
# Each training set holds 80% of the episodes, at the cost of five warm-started fits.
FOLD_COUNT = 5
# A fitted trait must gain this much held-out log-likelihood; sampling noise alone gains less.
MIN_HELD_OUT_GAIN = 4
# A model is plausible within this many standard errors of the best, about a 95% level.
PLAUSIBLE_STANDARD_ERRORS = 2
# Multiples of `prior_scale` to cross-validate, half an order of magnitude apart.
PRIOR_SCALE_FACTORS = (0.1, 0.3, 3.0)
# Antithetic pairs of reward draws in a fitted world. Its map is solved once for each draw.
REWARD_DRAW_PAIRS = 10
# Rewards that lose no more log-likelihood than this fit about as well: a 95% likelihood interval.
MAX_LOG_LIKELIHOOD_LOSS = 2.0
# Above this log-likelihood per decision (97% per action), a log hardly constrains reward sizes.
DETERMINISTIC_LOG_LIKELIHOOD = -0.03
# Below this many visits or observations, a count's relative error is about a half or more.
MIN_VISITS = 5
# Below this expected count, a reward counts as never observed.
MIN_OBSERVATIONS = 0.5
# For errors, the prior's standard deviation is the larger of this many units of noise and this
# multiple of the largest estimate. The fit's own prior would make an unmeasured reward look known.
ERROR_PRIOR_DEVIATION = 30.0
ERROR_PRIOR_FACTOR = 2.0
# An error above this proportion of that standard deviation is due to the prior, and so infinite.
MAX_RELATIVE_ERROR = 1 / 3
# Start states are recommended for this many further episodes from each.
EPISODES_PER_START = 20

# Metrics.

# Relative differences below this are ties, since estimates carry rounding error from the fit.
METRIC_TIE_TOLERANCE = 1e-9
