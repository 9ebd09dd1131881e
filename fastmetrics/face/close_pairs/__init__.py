"""Every pair of rows that is closer than a threshold."""
