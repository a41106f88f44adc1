"""A model's accuracy on a data set."""
