"""The studio: a local page for designing a task. `static/` holds the page."""
