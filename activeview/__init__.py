"""Gymnasium environments for active recognition. Importing the package registers them."""

import gymnasium

for _name, _task in {"ViewGrid": "grid", "Orbit": "orbit", "Navigate": "navigate"}.items():
    gymnasium.register(
        f"ActiveView/{_name}-v0",
        entry_point=f"activeview.envs.tasks:{_name}Env",
        vector_entry_point=f"activeview.envs.tasks:{_task}_vector",
    )
