"""Real-time anomaly masks and vehicle re-identification for ROS 2."""
