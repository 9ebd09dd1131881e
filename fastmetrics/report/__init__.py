"""The result of a task, and how it is shown."""
