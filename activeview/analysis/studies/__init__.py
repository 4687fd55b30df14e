"""The analyses of the paper's supplement, and two more, as figures and tables."""
