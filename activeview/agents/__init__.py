"""Policies and fusions: the baselines, the learned agent, its training and its run folders."""
