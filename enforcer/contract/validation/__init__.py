"""What can be wrong with contracts that parse."""
