//! Passes on only the options of `mysql` that say where and how to connect.
//!
//! The client also takes clusters of letters, prefixes of names and `_` for `-`, so no list of
//! dangerous options can be whole.

use std::process::Command;

use anyhow::{Context, Result, ensure};

const WITH_VALUE: [&str; 26] = [
    "-u",
    "-h",
    "-P",
    "-S",
    "-D",
    "--user",
    "--host",
    "--port",
    "--socket",
    "--database",
    "--protocol",
    "--defaults-file",
    "--defaults-extra-file",
    "--defaults-group-suffix",
    "--login-path",
    "--connect-timeout",
    "--ssl-mode",
    "--ssl-ca",
    "--ssl-capath",
    "--ssl-cert",
    "--ssl-key",
    "--ssl-cipher",
    "--tls-version",
    "--default-auth",
    "--default-character-set",
    "--server-public-key-path",
];
const SWITCHES: [&str; 6] = [
    "--no-defaults",
    "--ssl",
    "--skip-ssl",
    "--ssl-verify-server-cert",
    "--get-server-public-key",
    "--compress",
];

/// Splits as a shell would. No error quotes a word, since any may be a part of a password.
pub fn split(text: &str) -> Result<Vec<String>> {
    let words = shlex::split(text).context("--mysql: a quote is not closed")?;
    let mut rest = (1..).zip(&words);
    while let Some((place, word)) = rest.next() {
        let (name, has_value) = match word.split_once('=') {
            _ if !word.starts_with("--") => {
                (word.get(..2).unwrap_or_default().into(), word.len() > 2)
            }
            Some((name, _)) => (name.replace('_', "-"), true),
            None => (word.replace('_', "-"), false),
        };
        let is_safe = match name.as_str() {
            "-p" | "--password" => {
                ensure!(
                    has_value,
                    "--mysql: word {place} would ask for a password; put it in a file, and give \
                     --defaults-extra-file=FILE"
                );
                true
            }
            name if WITH_VALUE.contains(&name) => {
                has_value || rest.next().is_some_and(|(_, value)| !value.starts_with('-'))
            }
            // The name of a database comes last.
            name => SWITCHES.contains(&name) || (place == words.len() && !word.starts_with('-')),
        };
        ensure!(
            is_safe,
            "--mysql: word {place} is no whole option that connects. Put others in a file for \
             --defaults-extra-file, and quote a value with spaces. These are passed on: \
             -pPASSWORD {} {}",
            WITH_VALUE.join(" "),
            SWITCHES.join(" ")
        );
    }
    Ok(words)
}

/// The client also takes options from files, such as `~/.my.cnf`. It lists them without connecting.
pub fn check_option_files(client: &mut Command, options: &[String]) -> Result<()> {
    // Both clients then read no such file, and refuse an option that names one. MySQL's own
    // would connect instead of listing.
    if options.first().is_some_and(|it| it == "--no-defaults") {
        return Ok(());
    }
    let names_a_file =
        |word: &&String| ["--defaults", "--login"].iter().any(|it| word.starts_with(it));
    client.args(options.iter().take_while(names_a_file)).arg("--print-defaults");
    let listed =
        host::helper::output_of(client).context("--mysql: the client did not list its options")?;
    ensure!(
        listed.status.success(),
        "--mysql: the client cannot read its option files; check their names and their syntax"
    );
    // These are all the prefixes that can stand for `execute` and `init-command`.
    let text = String::from_utf8_lossy(&listed.stdout).replace('_', "-").replace("--loose-", "--");
    ensure!(
        !text.split_whitespace().any(|word| word.starts_with("--ex") || word.starts_with("--in")),
        "--mysql: an option file runs a statement, with `execute` or `init-command`; give \
         --defaults-file=FILE with a file that only connects"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_options_that_connect_are_passed_on() {
        assert_eq!(split("-u 'a b' -psecret").unwrap(), ["-u", "a b", "-psecret"]);
        assert!(split("--defaults_file=/a --ssl -h db1 --port=3307 shop").is_ok());
        for text in [
            "-uroot -p",
            "-e secret",
            "-Be secret",
            "--init_command=secret",
            "--ini=secret",
            "--loose-execute=secret",
            "--tee=secret",
            "--pager=secret",
            "-u 'secret",
            "-u",
            "-pmy secret -uroot",
            "--user -esecret",
            "--pasword=secret",
        ] {
            assert!(!split(text).unwrap_err().to_string().contains("secret"), "{text}");
        }
    }

    #[test]
    fn the_client_is_asked_for_its_option_files_unless_it_reads_none() {
        let check = |text| check_option_files(&mut Command::new("false"), &split(text).unwrap());
        assert!(check("--no-defaults -uroot").is_ok());
        assert!(check("-uroot").is_err() && check("-uroot --no-defaults").is_err());
    }
}
