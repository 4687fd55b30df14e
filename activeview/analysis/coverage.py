"""Whether an evaluation visits so many views that encoding complete grids is faster."""

from collections.abc import Sequence

import numpy as np

from activeview.analysis.scoring import Method
from activeview.envs.grid_world import GridWorld
from activeview.render.camera import GRID_VIEWS

# A complete grid renders only 66 of its 144 views, and reads faster from the cache.
MIN_COMPLETE_GRID_COVERAGE = 0.9


def estimate_coverage(world: GridWorld, methods: Sequence[Method], starts: int) -> float:
    """Return the expected fraction of an object's views, clear and occluded, that are visited.

    Visits are modeled as uniform and independent. The estimate does not depend on the cache.
    """
    settings = world.settings
    policies = {method.policy for method in methods}
    turned_policies = {method.policy for method in methods if "turned" in method.obs.split("+")}
    # All policies share an episode's first view.
    views_per_start = 1 + len(policies) * (settings.views - 1)
    views_per_start += len(turned_policies) * settings.views
    visit_probability = min(1.0, views_per_start / world.view_count)
    if any(method.name.startswith("best-view+") for method in methods):
        visit_probability = 1.0
    variant_probabilities = np.ones(1)
    if settings.occlusion:
        variant_probabilities = np.array([1 - settings.occlusion, settings.occlusion])
    coverages = 1 - (1 - visit_probability * variant_probabilities) ** starts
    return float(coverages.mean()) * world.view_count / GRID_VIEWS
