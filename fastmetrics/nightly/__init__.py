"""Jobs that run every night: gates, baselines, history and the files that CI reads."""
