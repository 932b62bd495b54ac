"""The thresholds behind the advice of maps and nudges. Numerical tolerances are in `tracing`."""

# The resolution for which the manual states a map's guarantees. A coarser map carries a warning
# and, since its world is slow to solve, gets no optional analyses.
FULL_RESOLUTION = 32

# Up to this resolution, a world is assumed to be so slow to solve that every sample counts.
COARSE_RESOLUTION = 8

# Nearly all values of discount and confidence. At 0 and 1 themselves, many actions tie.
WIDE_RANGE = (0.001, 0.999)

# Nobody knows a trait's range to this proportion, so a class that changes within it is fragile.
FRAGILE_MARGIN = 0.02

# With fewer bits, a behavior narrows a trait's plausible range by under a tenth: 2^-0.15 = 0.9.
MIN_INFORMATIVE_BITS = 0.15

# If fitted rewards leave more of a map undecided, advice on its class would mostly reflect noise.
MAX_UNDECIDED_PROPORTION = 0.25

# Gains within this relative distance tie, since a traced boundary is no more accurate.
GAIN_TIE_TOLERANCE = 1e-3

# A gain that only levels off has no maximizer; the best effect is the smallest that comes this
# close to the plateau.
PLATEAU_TOLERANCE = 0.01

# Users who must be solved individually are sampled down to this count, at which a proportion has
# a standard error of at most 0.008.
MAX_SOLVED_USERS = 4096

# Up to this count, solving each user costs about as much as a map, and is exact.
SMALL_POPULATION_SIZE = 256
