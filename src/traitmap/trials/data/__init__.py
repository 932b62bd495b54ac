"""Read a trial's log as weighted decisions."""
