"""Corporate actions: their records and reader, and the dividend and earnings rules."""
