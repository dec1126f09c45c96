"""What `retune` gains, and what `drift` catches."""
