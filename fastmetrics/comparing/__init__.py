"""Two reports side by side: what changed, and whether that is more than noise."""
