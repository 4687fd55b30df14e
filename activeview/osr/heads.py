"""The class head and the attribute head, which read one feature, and their loss."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from activeview.osr.scores import Outputs
from activeview.osr.settings import HeadSettings

_RADIUS_WEIGHT = 0.1
# The sign that makes a distance a logit, and the margin of the radius loss.
_POINT_RULES = {"arpl": (1.0, 1.0), "kpf": (-1.0, 0.0)}


class SoftmaxClassifier(nn.Linear):
    def penalty(self, embeddings: Tensor, labels: Tensor) -> Tensor | float:
        return 0.0


class PointClassifier(nn.Module):
    """A learnt point P for each class, at the distance |f - P|² / D - f·P from an embedding f.

    ARPL's point stands for all that its class is not, so far is likely. KPF's is a prototype.
    """

    def __init__(self, width: int, classes: int, kind: str) -> None:
        super().__init__()
        self.sign, self.margin = _POINT_RULES[kind]
        self.points = nn.Parameter(0.1 * torch.randn(classes, width))
        self.radius = nn.Parameter(torch.zeros(()))

    def forward(self, embeddings: Tensor) -> Tensor:
        dots = embeddings @ self.points.T
        squares = embeddings.square().sum(-1, keepdim=True) - 2 * dots + self.points.square().sum(1)
        return self.sign * (squares / self.points.shape[1] - dots)

    def penalty(self, embeddings: Tensor, labels: Tensor) -> Tensor | float:
        squares = (embeddings - self.points[labels]).square().mean(dim=1)
        return _RADIUS_WEIGHT * functional.relu(squares - self.radius + self.margin).mean()


class Heads(nn.Module):
    """With `attributes` 0 there is only the class head. Its whole state is its state_dict."""

    centre: Tensor
    scale: Tensor

    def __init__(self, dim: int, classes: int, attributes: int, settings: HeadSettings) -> None:
        super().__init__()
        self.settings, width = settings, settings.hidden
        self.register_buffer("centre", torch.zeros(dim))
        self.register_buffer("scale", torch.ones(()))
        self.embedding = nn.Linear(dim, width)
        self.classifier = (
            SoftmaxClassifier(width, classes)
            if settings.classifier == "softmax"
            else PointClassifier(width, classes, settings.classifier)
        )
        self.attribute_head = (
            nn.Sequential(nn.Linear(dim, width), nn.Linear(width, attributes))
            if attributes
            else None
        )

    def standardise_on(self, features: Tensor) -> None:
        """Backbones' features differ widely in scale, and one recipe has to suit them all."""
        self.centre.copy_(features.mean(dim=0))
        self.scale.copy_((features - self.centre).square().mean().sqrt().clamp_min(1e-12))

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        """The embedding, the class logits and the attribute logits."""
        features = (features - self.centre) / self.scale
        features = functional.dropout(features, self.settings.dropout, self.training)
        embeddings = self.embedding(features)
        attributes = None if self.attribute_head is None else self.attribute_head(features)
        return embeddings, self.classifier(embeddings), attributes

    def loss(
        self, features: Tensor, labels: Tensor, prototypes: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """The batch's mean loss, and the share of it that is classified rightly."""
        embeddings, logits, attributes = self(features)
        smoothing = self.settings.label_smoothing
        loss = functional.cross_entropy(logits, labels, label_smoothing=smoothing)
        loss = loss + self.classifier.penalty(embeddings, labels)
        if prototypes is not None:
            wrong = functional.binary_cross_entropy_with_logits(
                attributes, prototypes[labels], reduction="sum"
            )
            loss = loss + self.settings.attribute_weight * wrong / len(labels)
        return loss, (logits.argmax(dim=1) == labels).float().mean()

    @torch.inference_mode()
    def outputs(self, features: np.ndarray) -> Outputs:
        """Features (..., dim) to logits and attribute probabilities."""
        inputs = torch.tensor(features, dtype=torch.float32, device=self.centre.device)
        _, logits, attributes = self.eval()(inputs)
        probabilities = None if attributes is None else attributes.sigmoid().cpu().numpy()
        return Outputs(logits.cpu().numpy(), probabilities)
