"""What a store can do, one capability to a module. A store follows those that it has."""
