"""Where vectors come from and go to. Other layers know stores by `protocols` alone."""
