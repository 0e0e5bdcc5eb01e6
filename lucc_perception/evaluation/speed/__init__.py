"""What `lucc benchmark` measures."""
