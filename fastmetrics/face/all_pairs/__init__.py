"""All pairs: exact TAR at FAR over every unordered pair of a set of embeddings."""
