"""The lucc command."""
