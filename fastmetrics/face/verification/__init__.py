"""Verification: are the two faces of a pair the same person?"""
