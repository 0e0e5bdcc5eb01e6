# Copy this file and pass it as params:=FILE. docs/nodes.md lists every parameter.
anomaly_node:
  ros__parameters:
    cameras: [/camera/image_raw]
    backend: auto
    profile: auto
