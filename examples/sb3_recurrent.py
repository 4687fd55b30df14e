"""sb3-contrib's RecurrentPPO, whose memory is carried through evaluation too."""

from sb3_contrib import RecurrentPPO

from activeview.analysis.evaluation import evaluate
from activeview.analysis.results import table
from activeview.envs.sb3 import make_sb3_vec_env
from activeview.envs.settings import EnvSettings

DATA = "starter:small"

envs = make_sb3_vec_env("ActiveView/ViewGrid-v0", 256, seed=0, obs="features", data=DATA)
options = {"n_steps": 5, "batch_size": 640, "n_epochs": 4, "learning_rate": 1e-3, "verbose": 1}
model = RecurrentPPO(
    "MultiInputLstmPolicy", envs, policy_kwargs={"lstm_hidden_size": 64}, **options
)
model.learn(100_000)
print(table(evaluate(EnvSettings(data=DATA), methods=[model])))
