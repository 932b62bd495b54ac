"""Plan a trial: its design, and the number of people that it needs."""
