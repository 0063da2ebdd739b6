"""What a tool call's name, arguments and result say that it did."""
