"""What `run.py` and `durable.py` are made of."""
