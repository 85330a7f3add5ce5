"""Reading tables of ticks, bars and quotes, from the call to the last event.

read.py        The public functions.
options.py     Their options, checked.
formats/       The usual names of columns, and each vendor's layout.
columns/       Which column holds which field, by its name and then by its values.
spec.py        A `ReadSpec`: the files, their options and the schema of their events.
inference.py   A look at the first rows, to complete the spec.
events/        Blocks of rows converted to batches of events.
order/         Checks on the order of each symbol's events, and the sort for `merge=True`.
scan.py        One pass through the tables, which puts those steps together.
sources.py     The scan as a source: what it saves, how it resumes, and its watermarks.
preview.py     How a file would be read, for `rxtrading inspect` and the rule page.
"""
