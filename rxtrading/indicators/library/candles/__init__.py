"""Candlestick patterns, by the number of candles in them."""
