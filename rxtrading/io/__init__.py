"""Where events come from and go to: files, frames, feeds, brokers, webhooks and checkpoints."""
