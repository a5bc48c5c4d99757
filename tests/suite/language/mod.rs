//! The policy language, and the centres in conf/.
