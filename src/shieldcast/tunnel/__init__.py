"""A tunnel's log, rings, survey, ground and alignment: frames in, frames out, and no folder."""
