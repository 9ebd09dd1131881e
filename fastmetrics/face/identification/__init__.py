"""Identification: where does each probe's true identity rank in a gallery?"""
