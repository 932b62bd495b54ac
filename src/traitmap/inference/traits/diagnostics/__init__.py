"""How well a fit predicts, and how well its task can tell people apart."""
