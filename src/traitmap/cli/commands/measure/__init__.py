"""Measure: who are these people, and what will they do next?"""
