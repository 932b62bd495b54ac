"""What will really happen to a population, under one design or several."""
