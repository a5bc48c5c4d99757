//! The plugin in the stub and in a real controller.
