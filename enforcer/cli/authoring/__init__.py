"""Commands that draft contracts or convert them."""
