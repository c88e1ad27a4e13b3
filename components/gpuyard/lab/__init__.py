"""A throwaway twin of a site on one Linux machine. Nothing outside this package knows of it."""
