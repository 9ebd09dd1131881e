"""Agreement of a quality metric with opinion scores."""
