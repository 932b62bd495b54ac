"""Score new people with a fitted population: their traits, next action and endings."""
