"""Temporal action detection and proposals."""
