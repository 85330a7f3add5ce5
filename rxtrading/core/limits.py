"""Limits on input, set well above real use. docs/operating.md lists them."""

MAX_LINE_BYTES = 1 << 20
MAX_SYMBOL_LENGTH = 256
MAX_SYMBOLS = 1_000_000
MAX_MESSAGE_BYTES = 10 << 20
MAX_WINDOW_VALUES = 1_000_000
MAX_DURATION_DAYS = 3660

# 1700-01-01 to 2250-01-01, which leaves room in 64 bits for the longest window on either side.
MIN_TIME = -8_520_336_000 * 10**9
MAX_TIME = 8_835_955_200 * 10**9
