//! Quotes words for a POSIX shell.

/// One word for a POSIX shell.
pub fn quoted(word: &str) -> String {
    // The library would quote `:` and `@` too, and then a user's rule for their agent, such as one
    // that denies `npm run deploy:prod`, would no longer match the text of the command.
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "/._-=:,+@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    shell_escape::unix::escape(word.into()).into()
}

/// The line that a POSIX shell reads as these words.
pub fn shell_line(words: &[String]) -> String {
    words.iter().map(|word| quoted(word)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::shell_line;

    #[test]
    fn a_shell_reads_quoted_words_back_and_plain_words_stay_plain() {
        let words = ["", "a b", "it's", "{a,b}", "!x", "$HOME", "`x`", "~", "*", "a\nb", "\\", "é"];
        let line = format!("printf '%s|' {}", shell_line(&words.map(String::from)));
        let output = std::process::Command::new("bash").args(["-c", &line]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap(), words.join("|") + "|");

        let plain = ["deploy:prod", "--to=me@a.b,c"];
        assert_eq!(shell_line(&plain.map(String::from)), plain.join(" "));
    }
}
