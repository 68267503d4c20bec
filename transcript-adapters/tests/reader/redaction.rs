//! Secrets and transcript paths.

use std::path::Path;

use orca_transcript::{Redactor, Warnings};
use proptest::prelude::*;
use serde_json::json;

use crate::{TranscriptFile, assistant_record, get_texts};

fn redact(transcript: &str, work: &str, text: &str) -> String {
    let mut redactor = Redactor::default();
    redactor.add_private_path(Path::new(transcript), Path::new(work));
    redactor.redact(text, &mut Warnings::default()).replace("[transcript path removed]", "#")
}

#[test]
fn a_unix_path_is_removed_in_every_spelling() {
    let transcript =
        "/srv/a b/données/projects/-srv-app/0a1b2c3d-0000-4000-8000-000000000001.jsonl";
    let cases = [
        (format!("at {transcript}."), "at #."),
        (json!([json!(transcript).to_string()]).to_string(), r##"["\"#\""]"##),
        (format!("x\\n{}\\nnext", transcript.replace('/', "\\/")), "x\\n#\\nnext"),
        (
            "(file:///srv/a%20b/donn%C3%A9es/projects/-srv-app/x/tool-results/1.txt)".to_owned(),
            "(#)",
        ),
        ("ls /srv/a\\ b/donn\\u00e9es/projects/-srv-app && ls".to_owned(), "ls # && ls"),
        ("p=%2Fsrv%2Fa%20b%2Fdonn%C3%A9es%2Fprojects%2F-srv-app&q".to_owned(), "p=#&q"),
        ("cat $CLAUDE_CONFIG_DIR/projects/-srv-app/other.jsonl".to_owned(), "cat #"),
        ("in /tmp/claude-0/-srv-app/0a1b/tasks/1.output now".to_owned(), "in # now"),
        ("rw 0a1b2c3d-0000-4000-8000-000000000001.jsonl".to_owned(), "rw #"),
        ("another: ~/.codex/sessions/2027/01/02/rollout-1.jsonl".to_owned(), "another: #"),
        (
            "cd && ls .codex/archived_sessions/r.jsonl .pi/agent/sessions/x".to_owned(),
            "cd && ls # #",
        ),
        ("~/.codex/\x1b[31msessions\x1b[m/2027/r.jsonl\x1b[m".to_owned(), "#\x1b[m"),
    ];
    for (text, expected) in cases {
        assert_eq!(redact(transcript, "/srv/app", &text), expected, "{text}");
    }
}

#[test]
fn a_windows_path_is_removed_in_every_spelling() {
    for root in [r"C:\Users\A B", r"\\?\C:\Users\A B", r"\\server\share\A B"] {
        let transcript = format!(r"{root}\logs\s1.jsonl");
        let plain = transcript.trim_start_matches(r"\\?\");
        for spelling in
            [plain.to_owned(), plain.replace('\\', r"\\"), plain.replace('\\', "/").to_lowercase()]
        {
            assert_eq!(
                redact(&transcript, r"C:\work", &format!("see {spelling}, and C:\\work\\a.rs")),
                r"see #, and C:\work\a.rs"
            );
        }
    }
    assert_eq!(
        redact(r"C:\Users\A B\logs\s1.jsonl", r"C:\work", "file:///C:/Users/A%20B/logs/s1.jsonl"),
        "#"
    );
}

#[test]
fn paths_of_the_work_stay() {
    let kept =
        "/srv/logs2/a /srv/log /srv/app/projects/x.rs ~/.claude/projects/ holds them, 100% of a/b";
    assert_eq!(redact("/srv/logs/s.jsonl", "/srv/app", kept), kept);
    assert_eq!(redact("/srv/s.jsonl", "/srv/app", "/srv/app/a.rs /srv/s.jsonl"), "/srv/app/a.rs #");
}

/// Generated at run time, so that secret scanners do not flag this file.
fn secrets() -> Vec<String> {
    let body = "Qq7".repeat(14);
    let prefixes = [
        "dcap_",
        "orca_invite_",
        "sk-",
        "sk-ant-api03-",
        "sk-proj-",
        "ghp_",
        "github_pat_",
        "glpat-",
        "xoxb-",
        "AIza",
        "hf_",
        "sk_live_",
    ];
    let fence = |word| format!("-----{word} OPENSSH PRIVATE KEY-----");
    let keys = [
        format!("{}\n{body}\n{body}\n{}", fence("BEGIN"), fence("END")),
        format!("{}\\n{body}\\n{body}", fence("BEGIN")),
    ];
    prefixes
        .iter()
        .map(|prefix| format!("{prefix}{body}"))
        .chain(keys)
        .chain([format!("AKIA{}", "Q7".repeat(8))])
        .collect()
}

#[test]
fn ordinary_words_are_not_taken_for_secrets() {
    let prose = "task-management-for-people-in-a-hurry, disk-usage-Report-2027-01-02-final, dcap_short, npm_config_cache";
    let names = "src/task-management_dashboard_view.tsx disk-usageReportGeneratorV2.md risk-0123456789abcdef01234567.json task-01HZX3K9QW8R7T6Y5V4B3N2M1P";
    let capitals = "SOUTHEASTASIAPACIFICREGIONNAMES ASIAPACIFICSALESFORECASTS";
    for text in [prose, names, capitals] {
        assert_eq!(redact("", "", text), text);
    }
}

#[test]
fn a_key_is_found_after_an_escape_a_word_or_a_colour() {
    let (mixed, hex) = ("Qq7".repeat(14), "a7".repeat(16));
    let cases =
        [("\\n", &hex), ("%3A", &hex), ("\\u003e", &hex), ("a\x1b[1m", &hex), ("use", &mixed)];
    for (before, body) in cases {
        assert_eq!(
            redact("", "", &format!("{before}sk-{body}")),
            format!("{before}[API key redacted]")
        );
    }
    let keys = format!("%3DAKIA{} ASIA{}", "Q7".repeat(8), "QZ".repeat(8));
    assert_eq!(redact("", "", &keys), "%3D[API key redacted] [API key redacted]");
    let grepped = format!("KEY=\x1b[01;31m\x1b[Ksk-ant\x1b[m\x1b[K-api03-{mixed}\n");
    assert_eq!(redact("", "", &grepped), "KEY=\x1b[01;31m\x1b[K[API key redacted]\n");
    let lines = ["the key to use".to_owned(), format!("sk-{hex}")];
    let redacted = Redactor::default().redact_lines(&lines, 120, &mut Warnings::default());
    assert_eq!(redacted.unwrap(), ["the key to use", "[API key redacted]"]);
}

proptest! {
    #![proptest_config(crate::paging::seeded_config(128))]

    #[test]
    fn no_secret_survives_by_straddling_a_clip(secret in prop::sample::select(secrets()), short_by in 0..150_usize, filler in "[x界 ]") {
        let near = |limit: usize| format!("a{}{secret} end", filler.repeat(limit - short_by));
        let blocks = json!([
            {"type": "tool_use", "name": secret, "input": {"command": near(1_190), secret.as_str(): [secret]}},
            {"type": "tool_result", "content": near(1_200)},
            {"type": "thinking", "thinking": near(1_200)},
        ]);
        let file = TranscriptFile::with_contents(assistant_record(&near(8_000)) + &format!("{}\n", json!({"type": "assistant", "message": {"content": blocks}})));
        let shown = get_texts(&file.read_backward(9)).concat();
        prop_assert!(!shown.contains("Qq") && !shown.contains("Q7"), "{secret}");
    }

    #[test]
    fn a_path_is_removed_however_a_program_wraps_it(width in 24..110_usize, lead in 0..40_usize, indent in prop::sample::select(vec!["", "   ", "│ "])) {
        let transcript = "/home/dev/state/projects/-home-dev-app/0a1b2c3d-0000-4000-8000-000000000001.jsonl";
        let text: Vec<char> = format!("{} {transcript}", "=".repeat(lead)).chars().collect();
        let mut lines: Vec<String> = text.chunks(width).map(|row| format!("{indent}{}", String::from_iter(row))).collect();
        lines.push("next line".to_owned());
        let mut redactor = Redactor::default();
        redactor.add_private_path(Path::new(transcript), Path::new("/home/dev/app"));
        let redacted = redactor.redact_lines(&lines, 120, &mut Warnings::default()).unwrap();
        prop_assert_eq!(redacted.len(), lines.len());
        let (left, label) = (redacted.concat().replace(['=', ' ', '│'], ""), "[transcriptpathremoved]");
        prop_assert!(left.starts_with(label));
        prop_assert_eq!(left.replace(label, ""), "nextline");
    }
}

#[test]
fn a_private_key_is_removed_however_a_tool_prints_it() {
    let (body, fence) = ("Qq7+".repeat(16), |word| format!("-----{word} RSA PRIVATE KEY-----"));
    let key = [fence("BEGIN"), body.clone(), body.clone(), body, "Qq==".to_owned(), fence("END")];
    for prefix in ["", "-", "home/dev/.ssh/id_rsa-12-", "    12→"] {
        for lines in [&key[..], &key[..3], &key[2..]] {
            let printed: String = lines.iter().map(|line| format!("{prefix}{line}\n")).collect();
            assert_eq!(
                redact("", "", &format!("before\n{printed}after")),
                format!("before\n{prefix}[private key redacted]\nafter")
            );
        }
    }
    let code = format!("if text.starts_with({:?}) {{ parse(text) }}", fence("BEGIN"));
    assert_eq!(redact("", "", &code), code);
}

#[test]
fn a_key_is_removed_when_a_program_breaks_it_over_lines() {
    let body = "Qq7".repeat(30);
    let screens = [
        ["› use the key sk-ant-api03-".to_owned(), format!("  {body} please")],
        [
            format!("{} sk-ant-api03-{}", "x".repeat(20), &body[..86]),
            format!("  {} please", &body[86..]),
        ],
        [format!("dcap_{body}"), "please".to_owned()],
    ];
    for lines in screens {
        let redacted =
            Redactor::default().redact_lines(&lines, 120, &mut Warnings::default()).unwrap();
        let rest = if lines[1] == "please" { "please" } else { "[API key redacted] please" };
        assert!(!redacted.concat().contains('7') && redacted[1] == rest, "{redacted:?}");
    }
}

#[test]
fn the_line_after_a_key_is_kept() {
    let key = format!("sk-proj-{}", "Qq7".repeat(12));
    for (padding, next) in
        [(115, "FAILED 4 tests"), (0, "ORCA_NO_AUTOSTART=1"), (0, "a_long_test_name ... ok")]
    {
        let lines = [format!("{:padding$}{key}", ""), next.to_owned()];
        let redacted =
            Redactor::default().redact_lines(&lines, 120, &mut Warnings::default()).unwrap();
        assert_eq!((redacted[0].trim(), &*redacted[1]), ("[API key redacted]", next));
    }
}

/// A quadratic algorithm would time out on each of these inputs.
#[test]
fn long_runs_of_separators_take_one_pass() {
    for piece in ["%2F", "\\", "/ ", "/.claude/projects/", "-----END PRIVATE KEY-----", "sk-"] {
        assert!(
            redact("/srv/logs/s.jsonl", "/w", &format!("{} end", piece.repeat(200_000)))
                .ends_with(" end")
        );
    }
}
