"""Intervals from replicates: the figures of the same data, with each unit repeated a random number of times."""
