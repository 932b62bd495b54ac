"""Build a world from a file with state variables. Each module imports only from those below it.

building        the steps in order
values          the probabilities and rewards of the reachable outcomes
exploration     the reachable states, by a compiled breadth-first search
separation      an expression as a sum of (state coefficient) x (formula of traits and parameters)
rules           the file's variables and rules, parsed and validated
locations       the line of each key of the file
"""
