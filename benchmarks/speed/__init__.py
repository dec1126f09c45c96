"""Speed and memory beside the fastest peers, in one run."""
