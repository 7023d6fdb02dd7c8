"""`mot serve`: many cameras in one process, their event store, its deliveries and the page. Bundles carry it."""
