//! Which names Kubernetes accepts, and how to make one.

const LONGEST: usize = 253;

/// Whether the text could name a Kubernetes object. Other text could change a request's path.
pub fn is_name(text: &str) -> bool {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(legal) && text.chars().all(|c| legal(c) || "-.".contains(c))
}

/// The beginning of a name, with no dot to end on. The caller adds a suffix that makes it unique.
pub fn stem(name: &str, limit: usize) -> String {
    name.replace('.', "-").chars().take(limit).collect()
}

/// Whether the text could be a key of a Secret or a ConfigMap.
pub fn is_data_key(text: &str) -> bool {
    let is_reserved = text == "." || text.starts_with("..");
    (1..=LONGEST).contains(&text.len()) && text.chars().all(is_key_character) && !is_reserved
}

/// Whether such a key may hold this character.
pub fn is_key_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}
