"""The exact similarity scan: screen cheaply, decide in float64."""
