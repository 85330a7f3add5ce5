"""What knows nothing of markets or Rx: errors, plain data, atomic files, addresses, numba."""
