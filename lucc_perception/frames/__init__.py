"""Camera frames: encodings, geometry, and reading images, videos and bags."""
