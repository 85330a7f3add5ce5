"""Candles, indicators and fills, as a page that can be zoomed or as a picture."""
