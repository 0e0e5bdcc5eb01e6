# Copy this file and pass it as params:=FILE. docs/nodes.md lists every parameter.
reid_node:
  ros__parameters:
    cameras: [/camera/image_raw]
    backend: auto
    gallery: ""  # a path keeps identities, with crops that show number plates, across restarts
