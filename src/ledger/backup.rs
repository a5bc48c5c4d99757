//! Copies of the ledger, made and put back while the controller runs.
