//! The probe's proof that a device does the work that it is given. Each element of a buffer must name
//! the group and the item that computed it.

use overtake_array::EngineError;

/// A proof that held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Proof {
    /// The items in each group.
    pub group: usize,
}

impl Proof {
    /// A prime, so that the last group is partial.
    pub const ELEMENTS: usize = 1_000_003;

    /// An element is four words: its group, its item, the group's size, and a hash of its place.
    pub const BYTES: usize = 16 * Self::ELEMENTS;

    pub fn verify(written: &[u8], group: usize) -> Result<Self, EngineError> {
        let size = group as u32;
        for (at, words) in (0u32..).zip(written.as_chunks::<4>().0.as_chunks::<4>().0) {
            let found = words.map(u32::from_ne_bytes);
            let expected = [at / size, at % size, size, at.wrapping_mul(2_654_435_761)];
            if found != expected {
                return Err(EngineError::Failed(format!(
                    "the device did not do its work: element {at} should come from group {}, item {}, and holds {found:?}",
                    expected[0], expected[1]
                )));
            }
        }
        Ok(Self { group })
    }
}

impl std::fmt::Display for Proof {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let counts = [Self::ELEMENTS, Self::ELEMENTS.div_ceil(self.group), self.group];
        let [elements, groups, group] = counts.map(|n| overtake_array::text::count(n as u64));
        write!(
            f,
            "each of {elements} elements named the group and the item that computed it, in \
             {groups} groups of {group}"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skipped_tail_or_another_grouping_fails_the_proof() {
        let element = |at: u32| [at / 4, at % 4, 4, at.wrapping_mul(2_654_435_761)];
        let mut bytes: Vec<u8> = (0..9).flat_map(element).flat_map(u32::to_ne_bytes).collect();
        assert_eq!(Proof::verify(&bytes, 4), Ok(Proof { group: 4 }));
        assert!(Proof::verify(&bytes, 8).is_err());
        bytes[128..].fill(0x3c);
        assert!(
            Proof::verify(&bytes, 4).is_err_and(|error| error.to_string().contains("element 8"))
        );
    }
}
