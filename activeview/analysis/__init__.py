"""Evaluation and pictures of episodes."""
