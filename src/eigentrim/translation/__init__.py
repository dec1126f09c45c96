"""What a request means on a compressed collection. It knows no transport."""
