//! Seeded choices.

pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.0.u32(..100) < chance
    }

    pub fn between(&mut self, least: u64, most: u64) -> u64 {
        self.0.u64(least..=most.max(least))
    }

    pub fn among<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.0.usize(..items.len())]
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        *self.among(items)
    }

    /// From one to `most` different items, in any order.
    pub fn several<T>(&mut self, items: impl IntoIterator<Item = T>, most: u64) -> Vec<T> {
        let mut items: Vec<T> = items.into_iter().collect();
        self.0.shuffle(&mut items);
        items.truncate(self.between(1, most) as usize);
        items
    }
}
