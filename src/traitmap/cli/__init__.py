"""The command line: parse the arguments, call one function, and print its result.

To add a command, add a module under `commands/`. See `command.py`.
"""
