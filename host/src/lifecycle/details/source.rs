//! Takes the credentials out of a module's source address.

/// The query parameters that say which code is fetched. Any other may be a key or a signature.
const PLAIN_PARAMETERS: [&str; 7] = [
    "archive", "checksum", "depth", "digest", "ref", "tag", "version",
];
/// A longer user name is a token.
const LONGEST_USER: usize = 19;

/// The source without its credentials, and those credentials.
pub fn split_credentials(source: &str) -> (String, Vec<&str>) {
    let (location, query) = source.split_once('?').unwrap_or((source, ""));
    let mut credentials = Vec::new();
    let mut plain = location.to_owned();
    if let Some((scheme, rest)) = location.split_once("://") {
        let authority = rest.split(['/', '#']).next().unwrap_or_default();
        let login = authority.rsplit_once('@').map(|(login, _)| login);
        // The user of an SSH address, such as `git`, is part of how everyone writes it.
        if let Some(login) = login.filter(|it| it.contains(':') || !scheme.ends_with("ssh")) {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            credentials.push(password);
            credentials.extend((user.len() > LONGEST_USER).then_some(user));
            plain = format!("{scheme}://{}", &rest[login.len() + 1..]);
        }
    }
    let mut separator = '?';
    for parameter in query.split('&').filter(|it| !it.is_empty()) {
        let (name, value) = parameter.split_once('=').unwrap_or(("", parameter));
        if PLAIN_PARAMETERS.contains(&name) {
            plain.extend([separator].into_iter().chain(parameter.chars()));
            separator = '&';
        } else if value.len() > LONGEST_USER {
            credentials.push(value);
        }
    }
    credentials.retain(|it| !it.is_empty());
    (plain, credentials)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_loses_its_login_and_its_keys_and_keeps_the_rest() {
        let token = "t0123456789abcdefghij";
        for (source, plain) in [
            (
                "git::https://me:TOKEN@h/r.git//m?ref=v1",
                "git::https://h/r.git//m?ref=v1",
            ),
            ("git::https://TOKEN@h/r", "git::https://h/r"),
            ("git@h:r.git?sshkey=TOKEN&ref=v1", "git@h:r.git?ref=v1"),
            ("git::ssh://git@h/r?ref=a@b", "git::ssh://git@h/r?ref=a@b"),
            (
                "s3::https://h/m.zip?aws_access_key_secret=TOKEN",
                "s3::https://h/m.zip",
            ),
            ("https://other#@trusted/m", "https://other#@trusted/m"),
            ("acme/network/aws", "acme/network/aws"),
        ] {
            let expected = Vec::from_iter(source.contains("TOKEN").then_some(token));
            let source = source.replace("TOKEN", token);
            assert_eq!(split_credentials(&source), (plain.to_owned(), expected));
        }
    }
}
