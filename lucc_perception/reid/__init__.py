"""Frames in, identified vehicles out: detection, tracks, embeddings and the gallery."""
