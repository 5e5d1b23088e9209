"""The two papers' experiments on a user's own drive, and the search for a network's settings.

Each study scores its models both as the paper did and causally, beside the simple rivals.
"""
