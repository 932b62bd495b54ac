"""Anticipate: who will do what, and which design keeps most people?"""
