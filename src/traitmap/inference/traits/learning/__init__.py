"""The inference engine for learners, in which every person has draws and a proposal of their own.

1. `particles` carries each person's draws from a normal prior to their posterior.
2. `population` finds the mode of the hyperparameters from those draws, and takes it as normal.
3. `people` samples each person's traits given each draw of the hyperparameters.
"""
