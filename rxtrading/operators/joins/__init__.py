"""Joins, which add to each event what another symbol, timeframe or stream knew at its time."""
