"""`gmlib.measure` and its command: from a model and inputs to a table, files and a plot."""
