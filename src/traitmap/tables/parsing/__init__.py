"""Interpret the text of cells: numbers, dates, labels, and rows that hold no data."""
