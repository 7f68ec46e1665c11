"""Finds the islands on a map."""
