"""The rule service behind `rxtrading web`. Its REST API is public; these modules are not."""
