"""Describe: what is the task?"""
