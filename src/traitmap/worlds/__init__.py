"""Worlds: the tasks in which users act.

Each row imports only from the rows below it:

    composition/            several worlds as one
    catalog                 find a world by name or path
    built_in/               the worlds of the papers
    sources/                one module for each way to describe a world
    assembly                the last step of every source: validate, and make the `World`
    world                   `World`: settings and output
    evaluation              probabilities and rewards for given users
    formats/                the schemas and writers of stored files
    formatting, validation
    data                    `WorldData`: the fields, and the arrays derived from them
    behaviors, formulas
    variables               state variables, and the names of their states
    expressions             the parser and interpreter
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
