"""`recognize` on a split of the starter data: its accuracy, and what its threshold accepts."""

import numpy as np
import tyro

from activeview.analysis.recognition import recognize
from activeview.assets.datasets import load_catalogue
from activeview.assets.files import MeshSource
from activeview.assets.loading import read_mesh
from activeview.osr import accept_threshold, auroc


def main(split: str = "test") -> None:
    chosen = load_catalogue().select(split)
    meshes = [read_mesh(MeshSource(item.file)) for item in chosen.items]
    truth = np.array([item.class_name for item in chosen.items])
    is_base = chosen.labels < chosen.base_count
    for names, listed in [
        (chosen.vocabulary, np.ones_like(is_base)),
        (chosen.vocabulary[: chosen.base_count], is_base),
    ]:
        found = list(recognize(meshes, names))
        scores = np.array([one.verdict.score for one in found])
        accepted = np.array([one.verdict.known for one in found])
        right = np.array([one.nearest for one in found]) == truth
        print(
            f"{len(names)} names. Of {listed.sum()} listed objects, the "
            f"nearest name is right for {right[listed].mean():.1%}; {accepted[listed].mean():.1%} "
            f"are accepted, and 95% would be at {accept_threshold(scores[listed]):.2f}."
        )
        if not listed.all():
            print(
                f"Of {(~listed).sum()} others, {1 - accepted[~listed].mean():.1%} are called "
                f"unknown. AUROC {auroc(scores[listed], scores[~listed]):.1%}."
            )


if __name__ == "__main__":
    tyro.cli(main)
