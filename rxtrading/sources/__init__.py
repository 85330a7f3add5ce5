"""Where events come from: files, frames, feeds and brokers."""
