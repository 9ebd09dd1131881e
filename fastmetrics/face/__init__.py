"""Face recognition tasks."""
