"""A source of ticks from a Kafka topic, and a sink of any events to one."""
