//! What a policy would have done, and whether the hardware covers the grants.
