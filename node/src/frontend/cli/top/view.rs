//! The rendering of `orca top`.

use anstyle::{AnsiColor, Effects};
use orca_protocol::methods::role::TurnStatus;
use orca_protocol::methods::team::{DashboardRun, DashboardWorker};
use orca_protocol::status::{AgentState, WorkerState};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::{Color, Style, Stylize};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, List, ListItem, Paragraph};
use unicode_width::UnicodeWidthStr;

use super::state::{Mode, Top};
use crate::frontend::cli::name::ORCA;
use crate::frontend::cli::output::escape_control_characters;

pub fn draw(top: &mut Top, frame: &mut Frame<'_>) {
    let (area, footer) = (frame.area(), build_footer(top, frame.area().width.into()));
    let [body, foot] =
        Layout::vertical([Constraint::Fill(1), Constraint::Length(footer.len() as u16)])
            .areas(area);
    frame.render_widget(Paragraph::new(footer), foot);
    let is_wide = area.width >= WIDE_LAYOUT_COLUMNS;
    let [list, windows] = Layout::horizontal([
        Constraint::Length(if is_wide { 46 } else { 30 }),
        Constraint::Fill(1),
    ])
    .areas(body);
    draw_list(top, frame, list, is_wide);

    let shown: Vec<DashboardWorker> = if is_wide {
        top.get_lead_and_worker().into_iter().flatten().cloned().collect()
    } else {
        top.selection().map(|(_, worker)| worker.clone()).into_iter().collect()
    };
    top.set_open_feeds(
        &shown.iter().map(|worker| worker.view.dispatch_id.clone()).collect::<Vec<_>>(),
    );
    if shown.is_empty() {
        frame.render_widget(
            Paragraph::new(format!("No workers yet. Try `{ORCA} lead` or `{ORCA} start`."))
                .block(Block::bordered().dim()),
            windows,
        );
    }
    for (worker, area) in shown
        .iter()
        .zip(Layout::horizontal(vec![Constraint::Fill(1); shown.len()]).split(windows).iter())
    {
        draw_window(top, frame, *area, worker);
    }
}

fn draw_list(top: &mut Top, frame: &mut Frame<'_>, area: Rect, is_wide: bool) {
    let (mut rows, mut selected) = (Vec::new(), None);
    for run in &top.dashboard.runs {
        rows.push(ListItem::new(build_heading(run)));
        for worker in &run.workers {
            if Some(&worker.view.dispatch_id) == top.selected.as_ref() {
                selected = Some(rows.len());
            }
            rows.push(ListItem::new(build_row(worker, is_wide)));
        }
    }
    top.list.select(selected);
    let title = format!(
        " {} · {} workers ",
        top.node,
        top.workers().filter(|worker| !worker.is_lead).count()
    );
    let list = List::new(rows)
        .block(Block::bordered().border_style(Style::new().dim()).title(title.bold().not_dim()));
    frame.render_stateful_widget(
        list.highlight_style(Style::new().reversed()).scroll_padding(1),
        area,
        &mut top.list,
    );
}

fn build_heading(run: &DashboardRun) -> Line<'static> {
    let is_directory = std::path::Path::new(&run.title).is_absolute();
    let title = run.title.rsplit(['/', '\\']).next().filter(|_| is_directory).unwrap_or(&run.title);
    Line::from(vec![
        fit_to_width(title, 24).trim_end().to_owned().bold(),
        format!(" {}", run.run).dim(),
    ])
}

fn build_row(worker: &DashboardWorker, is_wide: bool) -> Line<'static> {
    let (view, (status, colour)) = (&worker.view, get_status_label(worker));
    let mark = match status {
        "blocked" | "asking" | "error" => "!".fg(colour).bold(),
        _ if worker.unread => "●".fg(Color::Cyan),
        _ => " ".into(),
    };
    let mut cells = vec![
        mark,
        if worker.focused { "›".into() } else { " ".into() },
        fit_to_width(view.label.as_str(), if is_wide { 14 } else { 12 }).into(),
    ];
    if is_wide {
        cells.extend([
            fit_to_width(&view.node, 9).dim(),
            fit_to_width(view.agent.as_ref().map_or("command", |agent| agent.as_str()), 7).dim(),
        ]);
    }
    cells.extend([
        fit_to_width(status, 9).fg(colour),
        if view.queued_inputs > 0 {
            format!("+{}", view.queued_inputs).into()
        } else {
            Span::default()
        },
    ]);
    Line::from(cells)
}

fn get_status_label(
    DashboardWorker { view, turns, member, is_lead, .. }: &DashboardWorker,
) -> (&'static str, Color) {
    let turns = turns.as_ref().filter(|_| member.is_some()).map(|turns| &turns.status);
    match (&view.status.agent, &view.state, turns) {
        _ if view.stale => ("offline", Color::DarkGray),
        (AgentState::Blocked, ..) => ("blocked", Color::Magenta),
        _ if !view.open_questions.is_empty() => ("asking", Color::Magenta),
        (.., Some(TurnStatus::Done)) => ("done", Color::Cyan),
        (AgentState::Working, ..) | (.., Some(TurnStatus::Running)) => ("running", Color::Green),
        (AgentState::Error, ..) | (.., Some(TurnStatus::Error)) => ("error", Color::Red),
        (AgentState::Starting, ..) | (_, WorkerState::Starting | WorkerState::StartUnknown, _) => {
            ("starting", Color::Yellow)
        }
        (AgentState::Dormant | AgentState::Exited, ..) if *is_lead || member.is_some() => {
            ("dormant", Color::DarkGray)
        }
        (_, WorkerState::Succeeded, _) => ("done", Color::Cyan),
        (_, WorkerState::Failed, _) => ("failed", Color::Red),
        (_, WorkerState::Stopped | WorkerState::StopUnknown | WorkerState::Abandoned, _) => {
            ("stopped", Color::DarkGray)
        }
        (AgentState::Dormant, ..) => ("dormant", Color::DarkGray),
        _ if view.agent.is_none() => ("running", Color::Green),
        _ => ("idle", Color::Reset),
    }
}

fn draw_window(top: &mut Top, frame: &mut Frame<'_>, area: Rect, worker: &DashboardWorker) {
    let view = &worker.view;
    let Some(feed) = top.feeds.get_mut(&view.dispatch_id) else { return };
    let role = worker.member.as_ref().map(|(_, role)| format!("{role}, ")).unwrap_or_default();
    let about = format!(
        "{role}{} on {} ",
        view.agent.as_ref().map_or("command", |agent| agent.as_str()),
        view.node
    );
    let border = if top.selected.as_ref() == Some(&view.dispatch_id) {
        Style::new().cyan()
    } else {
        Style::new().dim()
    };
    let mut block = Block::bordered().border_style(border).title(Line::from(vec![
        format!(" {} ", view.label).bold().not_dim(),
        to_single_line(&about).into(),
    ]));
    let inside = block.inner(area);
    top.page_height = inside.height.into();
    let lines: Vec<Line<'_>> = feed
        .get_visible_lines(inside.width.into(), top.page_height)
        .into_iter()
        .map(|(style, text)| Line::styled(text, convert_style(style)))
        .collect();
    let scrolled = (feed.scroll > 0).then(|| format!("{} lines below; End returns", feed.scroll));
    if let Some(note) = scrolled
        .or(view.waiting_on_human.clone())
        .or(view.status.activity.clone())
        .or(view.last_error.clone())
    {
        block = block.title_bottom(format!(" {} ", to_single_line(&note)));
    }
    frame.render_widget(Paragraph::new(lines).block(block), area);
}

fn build_footer(top: &Top, width: usize) -> Vec<Line<'static>> {
    let wrapped = |text: String, style: Style| {
        textwrap::wrap(&to_single_line(&text), width.max(1))
            .into_iter()
            .map(|line| Line::styled(line.into_owned(), style))
            .collect::<Vec<_>>()
    };
    let mut lines = Vec::new();
    if let Some(approval) = top.dashboard.approvals.first() {
        lines.extend(wrapped(
            format!("{} Shift-Y allows it, Shift-N refuses.", approval.question),
            Style::new().magenta().bold(),
        ));
    }
    if !top.is_connected || !top.notice.is_empty() {
        lines.extend(wrapped(
            if top.is_connected {
                top.notice.clone()
            } else {
                "The node is down. Reconnecting…".to_owned()
            },
            Style::new().yellow(),
        ));
    }
    let last = match &top.mode {
        Mode::Navigating => wrapped(KEY_HELP.to_owned(), Style::new().dim()),
        Mode::ConfirmingStop(_, label) => wrapped(
            format!("Stop {label} and all that it started? [y/N]"),
            Style::new().red().bold(),
        ),
        Mode::Composing(draft) => wrapped(
            format!(
                "{} {}: {}█",
                if draft.interrupt { "Interrupt" } else { "Send to" },
                draft.label,
                draft.text
            ),
            Style::new(),
        ),
    };
    lines.extend_from_slice(&last[last.len().saturating_sub(4)..]);
    lines
}

/// Truncates or pads `text` to `width` columns, the last of which is blank.
fn fit_to_width(text: &str, width: usize) -> String {
    let mut text = to_single_line(text);
    if text.width() >= width {
        while text.width() > width - 2 {
            text.pop();
        }
        text.push('…');
    }
    format!("{text}{}", " ".repeat(width - text.width()))
}

fn to_single_line(text: &str) -> String {
    escape_control_characters(text).replace('\n', "⏎").replace('\t', " ")
}

fn convert_style(style: anstyle::Style) -> Style {
    let colour = match style.get_fg_color() {
        Some(anstyle::Color::Ansi(AnsiColor::Red)) => Color::Red,
        Some(anstyle::Color::Ansi(AnsiColor::Green)) => Color::Green,
        Some(anstyle::Color::Ansi(AnsiColor::Yellow)) => Color::Yellow,
        Some(anstyle::Color::Ansi(AnsiColor::Magenta)) => Color::Magenta,
        Some(anstyle::Color::Ansi(AnsiColor::Cyan)) => Color::Cyan,
        _ => Color::Reset,
    };
    match style.get_effects() {
        effects if effects.contains(Effects::BOLD) => Style::new().fg(colour).bold(),
        effects if effects.contains(Effects::DIMMED) => Style::new().fg(colour).dim(),
        _ => Style::new().fg(colour),
    }
}

/// From this many columns, the lead and a worker are side by side.
const WIDE_LAYOUT_COLUMNS: u16 = 140;
const KEY_HELP: &str =
    "↑↓ Tab  PgUp scroll  s send  i interrupt  a attach  f focus  x stop  q quit";
