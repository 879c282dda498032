"""Tables, plots and pages. Whatever a user named stays text in all of them."""
