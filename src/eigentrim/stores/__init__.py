"""Where vectors come from and go to. Other layers know stores by the protocols in `base`."""
