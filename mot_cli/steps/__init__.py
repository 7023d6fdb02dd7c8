"""Cached steps, and what else the stages share."""
