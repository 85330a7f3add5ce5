"""Files and frames as tables of typed columns, whatever the rows stand for.

A text file passes through `paths`, `input_file`, `decoding`, `header`, `blocks`, and `delimited`
or `json_lines`. `file_table` drives these, and gives `rows`, whose columns `typed_columns` and
`time_columns` then convert.
"""
