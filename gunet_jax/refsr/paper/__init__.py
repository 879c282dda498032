"""The networks and experiments of Ladha and Reddy's paper, which `refsr` does not use."""
