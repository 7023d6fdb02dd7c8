"""Labels by committee: several teachers look at the footage, and time and the background correct them."""
