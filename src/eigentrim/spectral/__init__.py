"""The mathematics: arrays in, arrays out. See docs/methods.md."""
