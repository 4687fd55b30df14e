"""Your own encoder: here CLIP on grey pictures, with the mean of several prompts for a class."""

import gymnasium as gym
import numpy as np

from activeview.perception.encoders import load_encoder

clip = load_encoder("ViT-B/32")


class GreyClip:
    name = "grey-clip-v1"  # keys the feature cache: change it whenever the features would change
    dim = clip.dim

    def encode_images(self, images):  # uint8 RGB (N, H, W, 3) to (N, dim)
        grey = images.mean(axis=3, keepdims=True).astype(np.uint8)
        return clip.encode_images(grey.repeat(3, axis=3))

    def encode_texts(self, texts):  # N prompts, such as "a table", to (N, dim)
        forms = ["{}", "a rendering of {}", "a black and white photo of {}"]
        return np.mean([clip.encode_texts([*map(form.format, texts)]) for form in forms], axis=0)


env = gym.make("ActiveView/ViewGrid-v0", encoder=GreyClip(), obs="features", data="starter:small")
obs, info = env.reset(seed=0)
obs, reward, *_ = env.step(19)
print(f"{env.unwrapped.vocabulary[info['label']]}: probability {reward:.2f}")
