"""Tables, in every form that people save them in."""
