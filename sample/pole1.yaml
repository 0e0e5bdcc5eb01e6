# A rendered camera.
camera_name: pole1
image_width: 800
image_height: 448
camera_matrix:
  rows: 3
  cols: 3
  data: [720.0, 0, 399.5, 0, 720.0, 223.5, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  rows: 1
  cols: 5
  data: [0, 0, 0, 0, 0]
camera_height: 6.304
camera_pitch: 21.645
