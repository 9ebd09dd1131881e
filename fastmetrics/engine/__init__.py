"""What every task shares: reading, states, shards, saving, checkpoints and clusters. Start at `evaluator`."""
