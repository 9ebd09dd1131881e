"""Rows of two classes in score order, in memory or on disk, and what can be read off that order."""
