"""Schema look-ups: sources behind one protocol, and one resolver over any of them."""
