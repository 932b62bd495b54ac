"""Maps of real outcomes, and of populations that vary in many traits."""
