//! Replay and capacity.
