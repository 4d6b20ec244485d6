"""The Python interface, which the commands call too. Options become objects here."""
