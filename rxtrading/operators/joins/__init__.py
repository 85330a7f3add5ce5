"""Events beside what another symbol, timeframe or stream knew at their time."""
