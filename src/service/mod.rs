pub fn is_up() -> bool {
    false
}
pub fn governs_everything() -> bool {
    false
}
