"""The methods that `itmo` is compared with, its own earlier network among them."""
