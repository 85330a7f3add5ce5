"""Where results go: files, terminals, frames and brokers."""
