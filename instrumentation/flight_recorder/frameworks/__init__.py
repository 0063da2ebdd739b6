"""Private hooks into agent frameworks. A framework is touched only after the application has imported it."""
