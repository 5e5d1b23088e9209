"""Pure geometry on arrays: the design axis, and the plane of a ring."""
