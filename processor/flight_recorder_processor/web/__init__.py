"""The HTTP port: routes, access control and the console."""
