//! The API, the portal, mail, and grants shared between clusters.
