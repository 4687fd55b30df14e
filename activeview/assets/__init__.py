"""Meshes and the catalogues that list them."""

from activeview.assets.catalogue import Catalogue
from activeview.assets.datasets import load_catalogue
from activeview.assets.hm3d import load_scene
from activeview.assets.loading import load_mesh
from activeview.assets.mesh import Material, Mesh

__all__ = ["Catalogue", "Material", "Mesh", "load_catalogue", "load_mesh", "load_scene"]
