"""Pure functions of a record: its index terms and its JSON form."""
