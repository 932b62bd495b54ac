"""One module for each command, in one subpackage for each heading of the help.

A subpackage's docstring is its heading. A command that is a package has subcommands.
"""

GROUPS = ("describe", "anticipate", "plan_study", "measure", "intervene", "evaluate")
