"""Readers of delay-discounting data: offers, Kirby's questionnaire and indifference points."""
