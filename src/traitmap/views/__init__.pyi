from .dispatch import plot as plot
from .dispatch import report as report
from .dispatch import save_figure as save_figure
from .dispatch import write_folder as write_folder
