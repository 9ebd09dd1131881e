"""Predictions matched to objects, and average precision. Nothing here knows what shape an object has."""
