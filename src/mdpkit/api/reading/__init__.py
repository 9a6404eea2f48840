"""The parts of a `Solution`, each of which builds on the one before."""
