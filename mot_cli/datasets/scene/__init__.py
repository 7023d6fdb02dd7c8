"""A rendered street with walking people, and their exact boxes: footage for a first try, with no rights attached."""
