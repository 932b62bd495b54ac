"""The decision model that offers an intervention at each step of a program."""

from traitmap.coaching.model.step.model import StepModel as StepModel
