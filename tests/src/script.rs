//! A prompt as a script, one step a line, for the fake agent and the scripted model alike.

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Say(String),
    Think(String),
    /// Delays the answer by this many seconds.
    Sleep(f64),
    Run(String),
    /// Calls the tool whose name ends like this, with these JSON arguments.
    Call(String, String),
    /// Reports whether the model's request contains this text, which the script has reversed.
    Seen(String),
    /// Fails with this HTTP status.
    Fail(u16),
}

/// The steps in `prompt`. One with none is answered with its length and its end.
pub fn parse(prompt: &str) -> Vec<Step> {
    let step = |line: &str| {
        let (keyword, rest) = line.trim().split_once(' ')?;
        Some(match keyword {
            "SAY" => Step::Say(rest.to_owned()),
            "THINK" => Step::Think(rest.to_owned()),
            "SLEEP" => Step::Sleep(rest.parse().ok()?),
            "RUN" => Step::Run(rest.to_owned()),
            "CALL" => rest
                .split_once(' ')
                .map(|(tool, arguments)| Step::Call(tool.to_owned(), arguments.to_owned()))?,
            "SEEN" => Step::Seen(rest.chars().rev().collect()),
            "FAIL" => Step::Fail(rest.parse().ok()?),
            _ => return None,
        })
    };
    let steps: Vec<Step> = prompt.lines().filter_map(step).collect();
    if steps.is_empty() { vec![echo(prompt)] } else { steps }
}

/// The step that calls one of Orca's own tools.
pub fn tool(name: &str, arguments: serde_json::Value) -> String {
    format!("CALL mcp__orca__{name} {arguments}\n")
}

pub fn report(outcome: &str, summary: &str) -> String {
    tool("worker_done", serde_json::json!({"outcome": outcome, "summary": summary}))
}

pub fn echo(prompt: &str) -> Step {
    Step::Say(format!("heard {} characters", prompt.trim().chars().count()))
}
