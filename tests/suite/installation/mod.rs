//! Setting bursar up, checking it, and keeping its ledger safe.
