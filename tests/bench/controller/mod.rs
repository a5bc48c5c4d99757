pub fn hook() {}
pub fn queue() {}
