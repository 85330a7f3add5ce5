"""The simulator: a strategy's options, its accounts, and the compiled loop that fills orders."""
