"""Proposals: how many actions are recalled by so many unlabelled segments per video?"""
