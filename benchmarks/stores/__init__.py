"""Quality against queries a second, beside other small vector stores."""
