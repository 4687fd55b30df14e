"""sb3-contrib's MaskablePPO on orbits, where walls and furniture block some moves."""

from sb3_contrib import MaskablePPO

from activeview.analysis.evaluation import evaluate
from activeview.analysis.results import table
from activeview.envs.sb3 import make_sb3_vec_env
from activeview.envs.settings import EnvSettings

envs = make_sb3_vec_env("ActiveView/Orbit-v0", 256, seed=0, obs="features")
model = MaskablePPO("MultiInputPolicy", envs, n_steps=3, batch_size=384, verbose=1)
model.learn(50_000)
print(table(evaluate(EnvSettings(env="orbit"), methods=[model])))
