"""Load each container format, such as CSV or Excel, into a `Sheet` of raw columns."""
