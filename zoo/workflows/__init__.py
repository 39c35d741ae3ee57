"""What the commands do: the only code that joins families, data and the store."""
