"""Sources and sinks: files, frames, feeds, brokers, webhooks and checkpoints."""
