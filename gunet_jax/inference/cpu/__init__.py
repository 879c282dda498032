"""What makes the plain networks fast on a CPU. None of it changes what they compute."""
