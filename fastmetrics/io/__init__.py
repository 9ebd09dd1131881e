"""Sources to batches, batches to checked arrays, and files written safely."""
