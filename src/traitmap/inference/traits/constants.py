"""The statistical constants of fits and designs: levels, priors and thresholds."""

import math

# Every interval is central and holds 90%.
QUANTILES = {"low": 0.05, "median": 0.5, "high": 0.95}
INTERVAL_LEVEL = 0.9

# The normal prior (mean, standard deviation) of each kind of hyperparameter, in the order in which
# they are stored. Their unit is the score of `Prior`, in which 1 is a plausible individual
# difference. So locations are weakly informed, and correlations and skew are shrunk toward 0.
HYPERPRIORS = {
    "shared": (0.0, 1.2),
    "center": (0.0, 1.2),
    "contrast": (0.0, 0.7),
    "coefficient": (0.0, 0.5),  # Per standard deviation of a covariate.
    "log_scale": (math.log(0.8), 0.6),
    "correlation": (0.0, 0.5),
    "skew": (0.0, 0.3),
}
# Noise-free choices only bound a trait, so the population's shape decides the rest of an interval.
# Such people are simulated, mostly from wide ranges with hard edges, which need a strong skew.
NOISE_FREE_HYPERPRIORS = HYPERPRIORS | {"log_scale": (math.log(1.1), 0.4), "skew": (0.0, 0.9)}
# Studies differ in noise far more than the people of one study do.
SHARED_RATIONALITY_SCALE = 2.7
# The prior median of rationality gives a typical action gap these log odds.
TYPICAL_LOG_ODDS = 4
# Without a horizon the weights of a hyperbola are not summable, so it needs a discount as well.
HYPERBOLIC_DISCOUNT = 0.98
# People's discount rates for money span orders of magnitude.
MONEY_RATE_SCALE = 2.5
# The prior median of rationality by choice rule, which gives a typical question log odds of about
# 2. That of the difference rule is per mean later amount.
MONEY_RATIONALITY_MEDIANS = {"log_odds": 2, "ratio": 5, "difference": 10}

# The prior probability of infinite rationality. Only simulated people are noise-free.
NOISE_FREE_PRIOR = 0.1
# Above this multiple of its prior median, a finite rationality only imitates an infinite one. When
# the two are compared, its prior density there is multiplied by the weight.
MAX_NOISY_RATIONALITY_RATIO, IMITATION_WEIGHT = 10, 0.01
# A noise model below this posterior probability would get at most two of the 400 draws.
MIN_MODEL_PROBABILITY = 0.005

# With this effective sample size, a posterior mean's Monte Carlo error is 5% of its deviation.
TARGET_EFFECTIVE_SIZE = 400
# Below this effective sample size, an interval's end rests on three draws: no convergence.
MIN_EFFECTIVE_SIZE = 60
# A fit has not converged if more people than this have posteriors narrower than the points.
MAX_UNRESOLVED_PROPORTION = 0.05

# An estimate is informed if its divergence from the population exceeds that of a 0.4 SD shift.
MIN_INFORMED_BITS = 0.1
# A trait is uninformed if a smaller proportion of people have an informed estimate.
MIN_INFORMED_PROPORTION = 0.25
# A population statistic is mostly the prior if its interval holds this much of the prior interval.
MAX_RETAINED_PRIOR_MASS = 0.8
# Two traits are identified only jointly above this correlation of their Fisher information.
MIN_COLLINEARITY = 0.85

# A predictive check fails if the proportion of cells outside their intervals is both twice the
# nominal one and significantly above it...
MIN_FAILING_OUTSIDE_PROPORTION = 0.2
OUTSIDE_COUNT_SIGNIFICANCE = 0.01
# ...or if one cell is an outlier at this family-wise level, by an error that matters in practice.
OUTLIER_SIGNIFICANCE = 0.001
MIN_OUTLIER_ERROR = 0.02

# A model is reported as worse than a baseline if its log loss per choice is higher by this much.
MIN_BASELINE_EXCESS = 0.02

# A design assumes at least this lapse rate, so that no single choice excludes a draw for good.
MIN_DESIGN_LAPSE = 0.001
