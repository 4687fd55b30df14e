"""The environments: worlds, the batched core that walks through them, and its Gymnasium faces."""
