"""The Remote Execution API's vocabulary, for both of its ends and the daemon. No I/O here."""
