"""Temporal action detection: how well do labelled segments find the actions in videos?"""
