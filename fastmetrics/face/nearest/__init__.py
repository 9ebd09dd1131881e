"""Each probe's exact nearest rows of a gallery. It lists rows, and so has no figures."""
