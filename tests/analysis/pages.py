"""Run commands on the toy data, and read the pages that they write."""

import base64
import io
import json
import re

import numpy as np
from PIL import Image

from activeview.cli import main

QUICK = ["--updates", 3, "--batch", 4, "--hidden", 8]
# Markup, a template, a formula and two other scripts, as a folder may be called.
AWKWARD = '<img src=x onerror=alert(1)> "{{7*7}}" $x$ &amp; <!--<script> 椅子 стул'


def options(keywords):
    return [word for key, value in keywords.items() for word in (f"--{key}", str(value))]


def activeview(*arguments):
    main([str(argument) for argument in arguments])


def embedded(page, name):
    """The JSON of that name."""
    (text,) = re.findall(f'<script type="application/json" id="{name}">(.*)</script>', page)
    return json.loads(text)


def pixels(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))), float)
