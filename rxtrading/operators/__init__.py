"""Market logic as Rx operators.

Each module at this level, and each of the packages `bars`, `cross_section`, `joins` and `windows`,
holds public operators. `base` and `event_time` hold what they are built from.
"""
