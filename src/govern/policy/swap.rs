//! When to ask for more swap.

use crate::units::MIB;

/// Swap is asked for when a stage has less than a tenth of its room left, or less than this.
const LEAST_LEFT_BYTES: u64 = 64 * MIB;

/// Whether a stage of `size_bytes` is about to outgrow memory and swap together, even if it were alone in its room.
/// `left_bytes` is what it could still have of the two.
pub fn is_short_of_swap(size_bytes: u64, room_bytes: u64, left_bytes: u64) -> bool {
    // A small stage beside something else that has taken the memory is not the trouble.
    left_bytes < LEAST_LEFT_BYTES.max(room_bytes / 10) && size_bytes >= LEAST_LEFT_BYTES
}
