//! Arguments files, as real bash reads them.

use std::process::Command;

use proptest::{collection::vec, sample::select};
use reconvoy_reconcilers::agent::Arguments;
use rstest::rstest;

use crate::fuzz::for_all;

fn edited(text: &str, name: &str, value: &str) -> String {
    let mut file: Arguments = text.parse().unwrap();
    file.set(name, value).unwrap();
    let once = file.to_string();
    file.set(name, value).unwrap();
    assert_eq!(file.to_string(), once, "a second edit must change nothing");
    once
}

fn by_bash(text: &str) -> Vec<String> {
    let script = r#"declare -a args="($1
)"; printf '%s\0' "${args[@]}""#;
    let output =
        reconvoy_tests::tools::run(Command::new("bash").args(["-c", script, "bash", text]));
    output.split_terminator('\0').map(String::from).collect()
}

#[rstest]
#[case::k01("", "--eviction-hard=\"memory.available<1Gi,nodefs.available<5%\"\n")]
#[case::k01_a_bare_one_is_mended(
    "--eviction-hard=memory.available<1Gi,nodefs.available<5%",
    "--eviction-hard=\"memory.available<1Gi,nodefs.available<5%\""
)]
fn a_value_is_quoted_once(#[case] before: &str, #[case] after: &str) {
    assert_eq!(edited(before, "eviction-hard", "memory.available<1Gi,nodefs.available<5%"), after);
    assert_eq!(by_bash(after), ["--eviction-hard=memory.available<1Gi,nodefs.available<5%"]);
}

#[test]
fn k02_only_the_whole_name_is_removed() {
    let file = edited(
        "--container-runtime=remote\n  --container-runtime-endpoint='unix:///a b'\n",
        "container-runtime",
        "",
    );
    assert_eq!(file, "  --container-runtime-endpoint='unix:///a b'\n");
    assert_eq!(by_bash(&file), ["--container-runtime-endpoint=unix:///a b"]);
}

#[test]
fn k03_repeats_keep_their_order_and_a_managed_flag_is_left_once() {
    let file = edited(
        "--limit=300\n--cluster-dns 1\n--key-file=b\n--limit=10\n--key-file=a\n--cluster_dns=2\n",
        "cluster-dns",
        "3",
    );
    assert_eq!(
        by_bash(&file),
        ["--limit=300", "--key-file=b", "--limit=10", "--key-file=a", "--cluster-dns=3"]
    );
}

#[rstest]
#[case::crlf("# --a=0\r\n--b=1\r\n", "# --a=0\r\n--b=1\r\n--a=\"2\"\r\n")]
#[case::a_mark_and_a_comment("\u{feff}--a=1 # why\n\n", "\u{feff}--a=\"2\" # why\n\n")]
#[case::no_final_newline("--b=1 # it's", "--b=1 # it's\n--a=\"2\"\n")]
#[case::the_same_value("--a='2'", "--a='2'")]
#[case::inside_another("--b=\"x\n--a=1\"\n", "--b=\"x\n--a=1\"\n--a=\"2\"\n")]
fn every_other_byte_stays(#[case] before: &str, #[case] after: &str) {
    assert_eq!(edited(before, "a", "2"), after);
}

#[rstest]
#[case::lone_carriage_returns("--b=1\n# why\r--a=1\r", "line 2: a carriage return")]
#[case::an_open_quote("--b=1\n--a='1\n", "line 2: a quote is never closed")]
fn a_file_that_a_shell_would_misread_is_refused(#[case] text: &str, #[case] cause: &str) {
    let message = text.parse::<Arguments>().unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

const HOSTILE: &[&str] =
    &["$(echo a)", "`b`", "$HOME", "\\", "\"", "'", " ", "#", "!", "*", "<", ")", "é", "=", "~"];
const SYNTAX: &[&str] =
    &["--a", "--b", "=", "1", " ", "\n", "\r\n", "\"", "'", "\\", "#", "$", "é", "\u{feff}", "-"];

#[test]
fn whatever_the_value_bash_sees_text() {
    for_all(40, vec(select(HOSTILE), 1..6), |pieces| {
        let value = pieces.concat();
        assert_eq!(
            by_bash(&edited("--z=1\n--a=old", "a", &value)),
            ["--z=1".into(), format!("--a={value}")]
        );
    });
}

#[test]
fn any_file_is_edited_or_refused() {
    for_all(5000, (vec(select(SYNTAX), 0..12), select(&["", "2"])), |(pieces, value)| {
        let Ok(mut file) = pieces.concat().parse::<Arguments>() else { return };
        let others = file.get("b").join(",");
        if file.set("a", value).is_ok() {
            assert_eq!((file.get("a").concat(), file.get("b").join(",")), (value.into(), others));
        }
    });
}

#[rstest]
fn a_substitution_is_one_word_whatever_is_in_it(
    #[values(
        "$(echo a  -b)",
        "`echo a -b`",
        r#""$(echo "a )" 'b" (')""#,
        "${UNSET:-a -b}",
        "$(echo $((1 + (2))) `echo c`)"
    )]
    value: &str,
) {
    let text = format!("--cluster-dns={value}\n--other={value}\n");
    let file = edited(&text, "cluster-dns", "10.96.0.10");
    assert_eq!(file, format!("--cluster-dns=\"10.96.0.10\"\n--other={value}\n"));
    assert_eq!(by_bash(&file)[0], "--cluster-dns=10.96.0.10");
    assert!(
        "--v=2\n--a=$(b"
            .parse::<Arguments>()
            .unwrap_err()
            .to_string()
            .starts_with("line 2: a substitution")
    );
}

#[tokio::test]
async fn a_file_is_written_only_if_it_can_be_read_again() {
    use reconvoy_reconcilers::agent::{File, Host, Service, SystemHost};

    let folder = tempfile::tempdir().unwrap();
    let host = SystemHost::systemd().state_in(folder.path()).arguments_in(folder.path());
    let (largest, file) = ("\u{1}".repeat(1 << 20), File::Arguments(Service::Kubelet));
    for (file, text) in
        [(file, largest.clone()), (File::State, serde_json::json!(largest).to_string())]
    {
        host.write(file, &text).await.unwrap();
        assert!(
            host.write(file, &text.repeat(3))
                .await
                .unwrap_err()
                .to_string()
                .contains("the limit is")
        );
        assert!(host.read(file).await.unwrap() == Some(text));
    }
}
