//! Telling names and words that are secret from those that are not.

/// What stands where a password should, in samples and on developers' machines.
const STAND_INS: &str = "password passwd pass pwd secret token key changeme postgres mysql redis root \
    admin guest user test testing example sample dummy none null true false development local \
    ollama redacted";

pub fn has_ending(name: &str, endings: &str) -> bool {
    let name = name.as_bytes();
    endings.split_ascii_whitespace().any(|end| {
        name.len()
            .checked_sub(end.len())
            .is_some_and(|at| name[at..].eq_ignore_ascii_case(end.as_bytes()))
    })
}

/// Whether a field, header or variable of this name holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    const ENDINGS: &str = "apikey secretkey accesskey privatekey _key -key token secret password \
        passwd passphrase _pass _pwd _pat _auth authorization cookie credential credentials \
        _key_base -key-data";
    has_ending(name, ENDINGS)
}

pub fn is_stand_in(value: &str) -> bool {
    let is_template = value.starts_with(['$', '<', '{', '%', '[', '*', '#'])
        && !looks_random(value)
        || value.contains("${")
        || value.contains("{{");
    is_template || STAND_INS.split_ascii_whitespace().any(|word| word.eq_ignore_ascii_case(value))
}

/// Whether it changes between digits, small letters and capitals more often than names do.
pub fn looks_random(text: &str) -> bool {
    let changes = text.as_bytes().windows(2).filter(|pair| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()))
    });
    text.len() >= 12 && changes.count() * 4 >= text.len()
}

/// The passwords in `scheme://user:password@host`, each with its offset.
pub fn url_passwords(text: &str) -> impl Iterator<Item = (usize, &str)> {
    const MAX_AUTHORITY_BYTES: usize = 2_048;
    memchr::memmem::find_iter(text.as_bytes(), "://").filter_map(|at| {
        let start = at + "://".len();
        let rest = &text[start..text.floor_char_boundary(start + MAX_AUTHORITY_BYTES)];
        let authority = rest.split(|c: char| c.is_whitespace() || "/\"'`".contains(c)).next()?;
        let (user, password) = authority.rsplit_once('@')?.0.split_once(':')?;
        (!password.is_empty()).then_some((start + user.len() + 1, password))
    })
}
