"""Searchers of menus, and what an assistant can infer about them."""
