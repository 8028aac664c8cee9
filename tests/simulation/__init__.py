"""The real relay against a model of Kafka. `python -m tests.simulation SEED` replays a schedule."""
