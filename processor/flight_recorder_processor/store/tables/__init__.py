"""The SQL that both backends share."""
