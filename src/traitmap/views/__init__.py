"""Every figure, and the HTML report."""

from traitmap.views.dispatch import plot, report, save_figure, write_folder

__all__ = ["plot", "report", "save_figure", "write_folder"]
