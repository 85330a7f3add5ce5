"""Where results go: files, standard output, DataFrames and webhooks."""
