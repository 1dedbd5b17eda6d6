"""Running rounds over a file of texts: `roundserve score` and `roundserve compare`."""
