"""Convert an app's export of events to a behavior log."""
