"""The operating system and the process: paths, atomic files, addresses, forks and numba."""
