"""Where pixels lie on the ground: placements, cameras, areas and vector layers."""
