"""What inverse tone mapping trains on: scenes, views of them, and photos of the views."""
