"""The tasks on embeddings, one in each folder. The modules beside them are what they share."""
