//! The ledger over HTTP, for those who cannot log in to the controller.
