"""Ways to add rows to rare classes, behind one contract."""
