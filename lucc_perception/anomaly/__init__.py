"""Frames in; anomaly scores, masks and regions out."""
