"""Your own meshes: a folder for each class, whose name is what CLIP is asked about."""

from pathlib import Path

import trimesh

from activeview.analysis.evaluation import evaluate
from activeview.analysis.results import table
from activeview.envs.settings import EnvSettings

# These stand in for your OBJ, GLB, PLY, STL, OFF, DAE or 3MF files.
shapes = {
    "cone": trimesh.creation.cone(radius=0.5, height=1.2),
    "cylinder": trimesh.creation.cylinder(radius=0.5, height=1.2),
    "sphere": trimesh.creation.icosphere(),
}
for name, shape in shapes.items():
    Path("my_meshes", name).mkdir(parents=True, exist_ok=True)
    shape.export(f"my_meshes/{name}/first.obj")

# gym.make takes the same keywords, and the command line --data my_meshes --up z.
settings = EnvSettings(data="my_meshes", up="z")
print(table(evaluate(settings, split="all")))
