"""Matrix algebra in bounded memory, on all cores, with results that do not depend on them."""
