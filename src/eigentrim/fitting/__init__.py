"""From a sample and queries to a transform and a trained codec."""
