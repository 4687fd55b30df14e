"""An evaluation as one HTML page, or as tables and videos for Weights & Biases."""
