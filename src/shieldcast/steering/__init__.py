"""How the shield responds to its jacks, and which pressures bring it onto the target line."""
