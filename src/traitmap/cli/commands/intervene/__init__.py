"""Intervene: what should we offer now?"""
