"""A person steers an environment from the keyboard, in a window or a terminal."""
