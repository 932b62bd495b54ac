"""Evaluate: did it help?"""
