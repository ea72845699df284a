//! All that one router's rules can reach beyond their record.

use weir_dsl::{Outside, Refusal};

pub struct Surroundings;

impl Outside for Surroundings {
    fn lookup(&mut self, _: usize, _: &[u8]) -> Result<Option<&[u8]>, Refusal> {
        Ok(None)
    }

    fn put(&mut self, _: usize, _: &[u8], _: Option<&[u8]>) -> Result<(), Refusal> {
        Ok(())
    }

    fn end_transform(&mut self, _: bool) {}

    fn is_guessing(&self) -> bool {
        false
    }
}
