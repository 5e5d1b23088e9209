"""HTTP: the API, the routes of the screens, and who may use them."""
