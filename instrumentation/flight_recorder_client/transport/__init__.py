"""HTTP to the recorder, receipts, retries and the spool."""
