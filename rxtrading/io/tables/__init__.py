"""Files as tables of typed columns, whatever the rows stand for."""
