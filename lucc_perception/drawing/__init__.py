"""Overlays, sheets and reports."""
