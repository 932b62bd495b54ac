"""What a map implies: the stability of its class, its information, and its atomic world."""
