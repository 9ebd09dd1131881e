"""Retrieval, as in re-identification: where do all of a probe's mates rank among the gallery's images?"""
