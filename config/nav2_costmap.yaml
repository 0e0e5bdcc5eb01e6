# A layer to add to Nav2's local costmap. `obstacles` marks cells. An empty cloud clears nothing,
# so `clear_road` traces rays over the road that was seen to be free.
local_costmap:
  local_costmap:
    ros__parameters:
      plugins: [anomaly_layer, inflation_layer]
      anomaly_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        observation_sources: obstacles clear_road
        obstacles:
          topic: /camera/image_raw/anomaly/obstacles
          data_type: PointCloud2
          marking: true
          clearing: false
          min_obstacle_height: -0.5
          max_obstacle_height: 2.0  # Nav2's default of 0 would drop every point
          obstacle_max_range: 30.0
          expected_update_rate: 1.0  # seconds of silence after which the costmap is not current
        clear_road:
          topic: /camera/image_raw/anomaly/clear_road
          data_type: PointCloud2
          marking: false
          clearing: true
          min_obstacle_height: -0.5
          max_obstacle_height: 2.0
          raytrace_max_range: 30.0
      inflation_layer:
        plugin: nav2_costmap_2d::InflationLayer
