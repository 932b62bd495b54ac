"""The statistical constants of training, inference and evaluation."""

# Second seed entries, so that no evaluation user is a training user, even under the same seed.
TRAINING_STREAM = 1
EVALUATION_STREAM = 2
ASSISTANT_STREAM = 3

VALIDATION_DIVISOR = 10  # One user in ten is held out.
MAX_VALIDATION_USERS = 500  # Enough to rank snapshots, and cheap beside the updates.
VALIDATION_COUNT = 10  # Validations per run. Each also writes the checkpoint.
MIN_VALIDATION_INTERVAL = 5  # Updates, so that validation does not dominate a short run.

# In a state with this many logged decisions, an action that nobody took is closed. Its probability
# is then under 1.5%, with 95% confidence.
MIN_CLOSING_VISIT_COUNT = 200
MAX_RECURRENT_ACTION_COUNT = 32  # The recurrent model's cost grows with the number of actions.

MAX_LOG_EPOCHS = 20  # Further passes over logged people memorize them.
MAX_RECURRENT_LOG_EPOCHS = 40  # The recurrent model has fewer weights, and overfits later.
MIN_UPDATE_COUNT = 100  # Even a small log needs this many updates to leave the initialization.
MAX_LOGGED_FRACTION = 0.5  # Of a batch. Only simulated users train the parameter posterior.

POPULATION_USER_RANGE = (100, 1000)  # The baseline learns from as many users as are scored.

WARMUP_UPDATE_COUNT = 20  # Lets the optimizers' moment estimates form before full-size steps.
DECAY_FRACTION = 0.7  # The learning rate falls linearly to 0 over this final part of a run.

# A run is unconverged if its second half lowered the validation loss to this ratio or less.
UNCONVERGED_LOSS_RATIO = 0.98
OVERFIT_UPDATE_FRACTION = 0.8  # A best snapshot before this part of a run indicates overfitting.

POSTERIOR_BIN_COUNT = 32  # Equal prior mass each. Stored weights have this dimension.
POSTERIOR_DRAW_COUNT = 1000  # The Monte Carlo error of a mean is 3% of a standard deviation.
INTERVAL_QUANTILES = (0.05, 0.95)  # A 90% interval, as `fit` reports.
