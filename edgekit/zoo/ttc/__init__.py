"""SimpleTTC: the seconds until an obstacle arrives, from three readings of its box and distance."""
