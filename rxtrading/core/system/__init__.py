"""What knows nothing of markets or Rx: paths, atomic files, addresses, forks and numba."""
