//! Prints the README's picture: the real `orca top`, over fake agents with written conversations.
//!
//!     cargo build -p orca-tests --bins && target/debug/screenshot > docs/top.svg

use orca_tests::git::Checkout;
use orca_tests::records::Recorder;
use orca_tests::team::{Agent, Member};
use orca_tests::viewer::Viewer;
use orca_tests::{TestEnvironment, Worker};
use vt100::{Cell, Color, Screen};

fn main() {
    let environment = TestEnvironment::new();
    let (home, other) = (environment.start_node("laptop"), environment.start_node("box"));
    home.join(&other);
    Checkout::new(&other, "app").expect_ok(&["repo", "add"]);
    home.run_orchestration(&["run-create", "--objective", "Retry uploads"]);
    let lead = Agent::lead(&home, "claude", &[]);
    let create =
        |args: &[&str]| Member::new(&home, home.expect_ok(&[&["team", "create"], args].concat()));
    let dev = create(&["dev", "--agent", "codex", "--on", "box", "--repo", "app"]);
    let docs = create(&["docs", "--agent", "claude", "--role", "writer"]);
    create(&["review", "--agent", "claude", "--role", "reviewer"]);
    docs.worker.send_input("SAY done");
    let rewrite = |worker: &Worker<'_>, agent, prompt: &str, lines: &[&str]| {
        worker.send_input(prompt);
        worker.wait_for_text(&prompt[4..prompt.find('\n').unwrap_or(prompt.len())]);
        let mut recorder = Recorder::new(agent, "picture", 1);
        let record = |line: &&str| match line.split_at(2) {
            ("> ", prompt) => recorder.user(prompt),
            ("$ ", run) => run
                .split_once('\n')
                .map(|(command, output)| recorder.command(command, output))
                .unwrap(),
            (_, answer) => recorder.assistant(answer),
        };
        let records: String = lines.iter().map(record).collect();
        std::fs::write(
            environment.wait_for_transcript(&prompt[..10]),
            recorder.header() + &records,
        )
        .unwrap();
    };
    lead.1.wait_for_condition("idle");
    rewrite(&lead.1, "claude", "SAY leading", &LEAD);
    rewrite(&dev.worker, "codex", "SAY working\nSLEEP 600", &DEVELOPER);
    dev.worker.send_input("SAY later");
    let viewer = Viewer::open(&home.command(&["top"]), ROWS, COLUMNS);
    viewer.wait_for_text("backoff is in");
    println!("{}", render_svg(&viewer.wait_for_text("The review starts")));
}

fn render_svg(screen: &Screen) -> String {
    let (width, height) = (COLUMNS * 8 + 16, ROWS * 17 + 16);
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" font-family="Menlo,Consolas,'DejaVu Sans Mono',monospace" font-size="13.3" xml:space="preserve"><rect width="100%" height="100%" rx="6" fill="#16181d"/>"##
    );
    for row in 0..ROWS {
        let cells: Vec<(u16, &Cell)> =
            (0..COLUMNS).filter_map(|column| Some((column, screen.cell(row, column)?))).collect();
        for run in cells.chunk_by(|(_, one), (_, next)| {
            (format_style(one), one.inverse()) == (format_style(next), next.inverse())
        }) {
            let (x, y, length) = (run[0].0 * 8 + 8, row * 17 + 21, run.len() * 8);
            let text: String = run
                .iter()
                .map(|(_, cell)| if cell.has_contents() { cell.contents() } else { " " })
                .collect();
            if run[0].1.inverse() {
                svg += &format!(
                    r##"<rect x="{x}" y="{}" width="{length}" height="17" fill="#343a48"/>"##,
                    y - 13
                );
            }
            if !text.trim().is_empty() {
                let text = text.replace('&', "&amp;").replace('<', "&lt;");
                svg += &format!(
                    r#"<text x="{x}" y="{y}" textLength="{length}" {}>{text}</text>"#,
                    format_style(run[0].1)
                );
            }
        }
        svg.push('\n');
    }
    svg + "</svg>"
}

fn format_style(cell: &Cell) -> String {
    let colour = match cell.fgcolor() {
        Color::Idx(index @ 1..7) => {
            ["#f07178", "#98d082", "#e8c170", "#7aa2f7", "#c792ea", "#6fd0dc"]
                [usize::from(index) - 1]
        }
        _ if cell.dim() => "#7d8594",
        _ => "#d8dde6",
    };
    format!(r#"fill="{colour}"{}"#, if cell.bold() { r#" font-weight="bold""# } else { "" })
}

const ROWS: u16 = 22;
const COLUMNS: u16 = 144;

const LEAD: [&str; 4] = [
    "> Uploads should retry. Have a developer on box, and a writer and a reviewer here.",
    "  The developer and the writer have their tasks.",
    "> [From worker docs (writer)]\nThe manual now covers retries and their limit.",
    "  The manual is done. The review starts when dev reports.",
];

const DEVELOPER: [&str; 4] = [
    "> [From your lead]\nRetry a failed upload up to five times, with backoff. Keep the public API as it is.",
    "$ rg -l 'fn upload' src\nsrc/storage/client.rs",
    "$ cargo test upload\ntest result: ok. 14 passed; 0 failed",
    "  The backoff is in. I am adding a test for the fifth failure.",
];
