//! Randomness for ids and secrets.

pub fn generate_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)
        .expect("nothing can be done safely without the system's randomness");
    bytes
}

pub fn generate_u64() -> u64 {
    u64::from_le_bytes(generate_bytes())
}
