"""What to choose: sizes, bills and estimates."""
